"""Three price feeds that nearly agree. Their prices are made up, and never move."""

import threading
from typing import Any, ClassVar, Literal

from flask import g
from pydantic import Field

from ..stand_ins.stand_in import Input, Json
from .sample import Refusal, Sample

# fmt: off
CENTS = {
    "AAVE": 28_540, "ADA": 82, "AERO": 131, "ALGO": 27, "APE": 64, "APT": 512, "AR": 748,
    "ARB": 53, "ATOM": 471, "AVAX": 2_963, "AXS": 254, "BAL": 143, "BCH": 58_120, "BNB": 86_450,
    "BTC": 11_250_000, "CAKE": 276, "COMP": 4_618, "CRV": 88, "DAI": 100, "DOGE": 24, "DOT": 419,
    "DYDX": 67, "EGLD": 1_532, "ENA": 73, "ENS": 2_487, "ETC": 2_176, "ETH": 410_000, "FET": 69,
    "FIL": 247, "FLOW": 41, "GMX": 1_594, "HBAR": 23, "ICP": 526, "IMX": 58, "INJ": 1_408,
    "JUP": 52, "LDO": 129, "LINK": 2_315, "LTC": 11_470, "MANA": 32, "MKR": 171_300, "NEAR": 268,
    "ONDO": 97, "OP": 76, "PENDLE": 509, "POL": 26, "QNT": 10_640, "RENDER": 381, "RPL": 714,
    "SAND": 29, "SEI": 33, "SNX": 71, "SOL": 20_480, "STX": 68, "SUI": 357, "TIA": 174,
    "TON": 321, "TRX": 34, "UNI": 986, "USDC": 100, "XLM": 39, "XRP": 294,
}
# fmt: on

_SYMBOL = "A ticker symbol, such as ETH."


class _Symbol(Input):
    symbol: str = Field(description=_SYMBOL)


class _Pair(Input):
    pair: dict[str, Any] | None = Field(None, description='Such as {"base": "ETH"}.')
    symbol: str | None = Field(None, description=f"{_SYMBOL} Used when there is no pair.")


class _FlakyPair(_Pair):
    flaky: Literal["down", "once"] | None = Field(
        None, description="Answer 503: always (down), or once for each payment (once)."
    )


class _Feed(Sample):
    price = 1000
    timeout_seconds = 3
    example: ClassVar[Json] = {"pair": {"base": "ETH"}}
    outputs = ("symbol", "price", "currency")
    lean: ClassVar[int]  # steps of about 0.04% away from the listed price

    def quote(self, symbol: str) -> Json:
        symbol = symbol.strip().upper()
        if symbol not in CENTS:
            message = f'There is no price for "{symbol[:32]}". Try ETH, BTC or SOL.'
            raise Refusal(404, "unknown_symbol", message)
        cents = CENTS[symbol] + self.lean * (2 + CENTS[symbol] // 2711)
        if cents % 10 == 0:  # a float would be written with one decimal
            cents += 1
        return {"symbol": symbol, "price": cents / 100, "currency": "USD"}


class FeedA(_Feed):
    id = "feed-a"
    description = "Gives a coin's made-up price in dollars, for its ticker symbol."
    method = "GET"
    takes = _Symbol
    example: ClassVar[Json] = {"symbol": "ETH"}
    lean = 0

    def work(self, given: _Symbol) -> Json:
        return self.quote(given.symbol)


class FeedB(_Feed):
    id = "feed-b"
    description = "Gives a coin's made-up price in dollars, for a pair or a ticker symbol."
    takes: ClassVar[type[Input]] = _Pair
    lean = 1

    def work(self, given: _Pair) -> Json:
        pair = {"base": given.symbol} if given.pair is None else given.pair
        if not isinstance(base := pair.get("base"), str):
            message = 'Send "pair": {"base": "ETH"}, or "symbol": "ETH".'
            raise Refusal(400, "invalid_input", message)
        if str(pair.get("quote", "USD")).strip().upper() not in ("USD", "USDC"):
            raise Refusal(404, "unknown_symbol", "Prices are quoted in USD only.")
        return self.quote(base)


class FeedC(FeedB):
    id = "feed-c"
    description = f"{FeedB.description} It is flaky on request."
    takes = _FlakyPair
    lean = -1

    def __init__(self, delay: float) -> None:
        super().__init__(delay)
        self._refused: set[str] = set()
        self._lock = threading.Lock()

    def work(self, given: Any) -> Json:
        if given.flaky == "down" or (given.flaky == "once" and self._is_first_try()):
            raise Refusal(503, "unavailable", f"The feed is down, as flaky={given.flaky} asks.")
        return super().work(given)

    def _is_first_try(self) -> bool:
        nonce = g.payment_payload.payload["authorization"]["nonce"]
        with self._lock:
            first = nonce not in self._refused
            self._refused.add(nonce)
        return first
