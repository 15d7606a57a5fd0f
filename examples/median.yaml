# Ask three feeds at once and take the median, which survives one of them being down.
#   pipeline run -f examples/median.yaml --set symbol=BTC
workflow:
  steps:
    - id: a
      agent: feed-a
      input: { symbol: "{{ payload.symbol }}" }
      optional: true # a failure gives null, and the task goes on
    - id: b
      agent: feed-b
      input: { pair: { base: "{{ payload.symbol }}" } }
      optional: true
    - id: c
      agent: feed-c
      input: { symbol: "{{ payload.symbol }}", flaky: down } # the sandbox's feed fails on request
      optional: true
  output:
    symbol: "{{ payload.symbol }}"
    price: "{{ median([a.price, b.price, c.price]) }}" # median ignores nulls
    feeds: "{{ length([a, b, c][?price]) }}"
payload:
  symbol: ETH
