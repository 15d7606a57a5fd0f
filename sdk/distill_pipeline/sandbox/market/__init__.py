"""Everything in the sandbox outside AWS: a chain, a facilitator, paid agents and a small web."""

from .inbox import Delivery, Inbox
from .market import Market, open_market
from .paywall import paywalled
from .server import serve
from .usdc import USDC
from .web import sample_rows

__all__ = [
    "USDC",
    "Delivery",
    "Inbox",
    "Market",
    "open_market",
    "paywalled",
    "sample_rows",
    "serve",
]
