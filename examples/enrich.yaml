# Price 50 rows, ten at a time. The feed doesn't know NOPE, GONE or TYPO, and the rest come back.
#   pipeline run -f examples/enrich.yaml
workflow:
  steps:
    - id: prices
      agent: feed-a
      for_each: "{{ payload.rows }}" # the payload gives the array, so max_items isn't needed
      optional: true # a row that fails is null, and its price is refunded
      input: { symbol: "{{ item.symbol }}" }
  output:
    priced: "{{ length(prices[?price]) }}"
    prices: "{{ map(&price, prices) }}" # in the order of the rows, nulls included
payload:
  rows:
    - { symbol: AAVE, amount: 12 }
    - { symbol: ADA, amount: 250 }
    - { symbol: AERO, amount: 0.5 }
    - { symbol: ALGO, amount: 40 }
    - { symbol: APE, amount: 3.25 }
    - { symbol: APT, amount: 12 }
    - { symbol: AR, amount: 250 }
    - { symbol: NOPE, amount: 0.5 }
    - { symbol: ARB, amount: 40 }
    - { symbol: ATOM, amount: 3.25 }
    - { symbol: AVAX, amount: 12 }
    - { symbol: AXS, amount: 250 }
    - { symbol: BAL, amount: 0.5 }
    - { symbol: BCH, amount: 40 }
    - { symbol: BNB, amount: 3.25 }
    - { symbol: BTC, amount: 12 }
    - { symbol: CAKE, amount: 250 }
    - { symbol: COMP, amount: 0.5 }
    - { symbol: CRV, amount: 40 }
    - { symbol: DAI, amount: 3.25 }
    - { symbol: DOGE, amount: 12 }
    - { symbol: DOT, amount: 250 }
    - { symbol: GONE, amount: 0.5 }
    - { symbol: DYDX, amount: 40 }
    - { symbol: EGLD, amount: 3.25 }
    - { symbol: ENA, amount: 12 }
    - { symbol: ENS, amount: 250 }
    - { symbol: ETC, amount: 0.5 }
    - { symbol: ETH, amount: 40 }
    - { symbol: FET, amount: 3.25 }
    - { symbol: FIL, amount: 12 }
    - { symbol: FLOW, amount: 250 }
    - { symbol: GMX, amount: 0.5 }
    - { symbol: HBAR, amount: 40 }
    - { symbol: ICP, amount: 3.25 }
    - { symbol: IMX, amount: 12 }
    - { symbol: INJ, amount: 250 }
    - { symbol: JUP, amount: 0.5 }
    - { symbol: LDO, amount: 40 }
    - { symbol: LINK, amount: 3.25 }
    - { symbol: LTC, amount: 12 }
    - { symbol: TYPO, amount: 250 }
    - { symbol: MANA, amount: 0.5 }
    - { symbol: MKR, amount: 40 }
    - { symbol: NEAR, amount: 3.25 }
    - { symbol: ONDO, amount: 12 }
    - { symbol: OP, amount: 250 }
    - { symbol: SOL, amount: 0.5 }
    - { symbol: UNI, amount: 40 }
    - { symbol: USDC, amount: 3.25 }
