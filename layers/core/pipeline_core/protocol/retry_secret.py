"""What tells a buyer's own retry from a copy of their payment, which is public once it settles.

An offer's `extra` has a random value. Clients echo it beside their signature, and neither the
facilitator nor the chain is shown it.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass
from math import inf
from typing import Any, Self

_FIELD = "retrySecret"
# An offer that is paid any later was kept somewhere, perhaps in a listing that anyone can read.
_PRIVATE_SECONDS = 600
_ECHOED = re.compile(r"(?:([0-9]{10})\.)?[!-~]{16,}")  # a client's own has no time


def offered(now: float) -> dict[str, str]:
    return {_FIELD: f"{int(now) + _PRIVATE_SECONDS}.{secrets.token_hex(16)}"}


@dataclass(frozen=True)
class RetrySecret:
    hash: str
    private_until: float

    @classmethod
    def echoed_in(cls, extra: dict[str, Any]) -> Self | None:
        value = extra.get(_FIELD)
        if not (isinstance(value, str) and (found := _ECHOED.fullmatch(value))):
            return None
        return cls(hashlib.sha256(value.encode()).hexdigest(), float(found[1] or inf))
