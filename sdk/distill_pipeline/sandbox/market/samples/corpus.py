"""The pages that search ranks and scrape reads. Their hosts and their market news are made up."""

from typing import NamedTuple


class Page(NamedTuple):
    url: str
    title: str
    text: str


PAGES = (
    Page(
        "https://payments.example/what-is-x402",
        "What x402 is",
        "x402 is a way to pay for an HTTP request. A server answers 402 with its price, and the "
        "client repeats the request with a signed payment. The buyer needs no account and no API "
        "key. Most x402 payments are made in USDC.",
    ),
    Page(
        "https://payments.example/facilitators",
        "How an x402 facilitator settles a payment",
        "A facilitator checks an x402 payment and sends it to the chain for the seller. It pays "
        "the gas, so the buyer needs only USDC. It can't change the amount or the payee, because "
        "the buyer signed both.",
    ),
    Page(
        "https://payments.example/retries",
        "Retrying an x402 call without paying twice",
        "Each x402 payment carries a nonce that can be spent only once. A client that retries "
        "with the same signed payment can't be charged twice. Signing a new payment after a "
        "timeout is how buyers lose money.",
    ),
    Page(
        "https://stablecoins.example/usdc",
        "USDC in brief",
        "USDC is a token that its issuer redeems for one US dollar. It has six decimals, so 1000 "
        "base units are a tenth of a cent. A steady value makes USDC a handy unit for pricing an "
        "API.",
    ),
    Page(
        "https://stablecoins.example/signed-transfers",
        "Moving USDC with a signature",
        "EIP-3009 lets a holder authorize a USDC transfer by signing a message. Anyone can send "
        "that message to the chain before its deadline. x402 uses such an authorization as its "
        "payment.",
    ),
    Page(
        "https://chains.example/base",
        "What Base is",
        "Base is a rollup that runs Ethereum contracts and posts its data to Ethereum. Its chain "
        "id is 8453. Gas on Base is paid in ETH, and USDC is issued there natively.",
    ),
    Page(
        "https://chains.example/small-payments",
        "Why small payments work on Base",
        "A payment is worth making only if its fee is well below its amount. Base spreads the "
        "cost of Ethereum over many transactions. Low fees and quick blocks let agents pay for "
        "one call at a time.",
    ),
    Page(
        "https://agents.example/paying-for-tools",
        "How agents pay for tools",
        "An agent with a wallet can buy a tool at the moment that it needs one. With x402 the "
        "agent reads the price, signs a payment in USDC and gets its answer. A spending limit "
        "keeps a confused agent from emptying the wallet.",
    ),
    Page(
        "https://agents.example/workflows",
        "Composing paid agents into workflows",
        "A workflow feeds the output of one agent into the next. Steps that don't depend on each "
        "other can run side by side. A fallback tries another seller when the first is down.",
    ),
    Page(
        "https://markets.example/eth-today",
        "Why ETH is near 4100 dollars",
        "In the sandbox's made-up market, the price of ETH is near 4100 dollars. Buyers point to "
        "busy rollups such as Base. Sellers answer that the price has turned back here twice.",
    ),
    Page(
        "https://markets.example/what-moves-eth",
        "What moves the price of ETH",
        "The price of ETH follows demand for block space and the wider appetite for risk. Part "
        "of every fee is burned, which shrinks the supply of ETH. Staking locks up more of it.",
    ),
    Page(
        "https://markets.example/price-feeds",
        "Why price feeds disagree about ETH",
        "Each price feed samples different exchanges at a slightly different moment. The median "
        "of three feeds ignores one that is wrong. An agent should ask several feeds before it "
        "acts on the price of ETH.",
    ),
)
