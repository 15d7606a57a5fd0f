# A made-up output for each step of research.yaml. A rehearsal is free, and calls no agent.
#   pipeline quote -f examples/research.yaml --mocks examples/research-mocks.yaml
found:
  results:
    - url: https://one.example/x402
    - url: https://two.example/usdc
pages: # one output for each item
  - { url: "https://one.example/x402", text: x402 pays for an HTTP request. }
  - { url: "https://two.example/usdc", text: It is settled in USDC. }
answer:
  summary: x402 pays for a request in USDC.
