"""The only place where the client signs, and every check that comes before it does."""

import secrets
import threading
import time
from contextlib import suppress
from dataclasses import replace

from distill_pipeline.errors import TermsDeclined
from pipeline_core.protocol import wire
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.networks import NETWORKS, usdc
from pipeline_core.protocol.signing import KeySigner, sign_transfer
from pipeline_core.protocol.terms import Challenge, Terms, payable_terms

LONGEST_VALIDITY = 300  # seconds, whatever the service asks for


class Purse:
    def __init__(self, key: str | bytes, max_price: int, budget: int | None) -> None:
        for name, amount in {"max_price": max_price, "budget": budget or 0}.items():
            if not isinstance(amount, int) or amount < 0:
                raise ValueError(f"{name} is a whole number of base units: 30000 is 0.03 USDC.")
        self._signer = _signer(key)
        self.address = self._signer.address
        self._max_price = max_price
        self._left = budget
        self._lock = threading.Lock()

    def pay(self, payment_required: str, cap: int | None = None) -> tuple[Terms, str]:
        """Answer a PAYMENT-REQUIRED header with the terms taken and a PAYMENT-SIGNATURE header.

        `cap` takes the place of `max_price`.
        """
        terms = cheapest(payment_required)
        self._spend(terms.price, cap)
        offer = terms.offer
        authorization = wire.Authorization.model_validate(
            {
                "from": self._signer.address,
                "to": offer.pay_to,
                "value": terms.price,
                "validAfter": 0,
                "validBefore": int(time.time()) + min(offer.max_timeout_seconds, LONGEST_VALIDITY),
                "nonce": "0x" + secrets.token_hex(32),
            }
        )
        signed = sign_transfer(self._signer, NETWORKS[offer.network], authorization)
        # An id in the payment-identifier extension would clash with an Idempotency-Key.
        bare = replace(terms, extensions={})
        return terms, bare.header(signed, "", echo=False)["PAYMENT-SIGNATURE"]

    def _spend(self, price: int, cap: int | None = None) -> None:
        """Nothing is ever put back: a signature can be settled whatever its holder told us."""
        if price > (cap := self._max_price if cap is None else cap):
            raise declined(price, "the cap of", cap)
        with self._lock:
            if self._left is None:
                return
            if price > self._left:
                raise declined(price, "the budget's last", self._left)
            self._left -= price


def declined(price: int, cap: str, limit: int) -> TermsDeclined:
    declined = TermsDeclined(
        f"The price is {usdc(price)} USDC, over {cap} {usdc(limit)} USDC. Nothing was signed."
    )
    declined.price = price
    return declined


def _signer(key: str | bytes) -> KeySigner:
    with suppress(Exception):  # not even as a cause: these errors quote the key
        return KeySigner(key.strip() if isinstance(key, str) else key)
    raise ValueError("The private key must be 32 bytes, or 64 hex digits.")


def cheapest(payment_required: str) -> Terms:
    payable: list[Terms] = []
    for network in NETWORKS.values():
        with suppress(ValueError, StepFailure):
            payable += payable_terms(wire.decode_header(payment_required, Challenge), network)
    if not (payable := [terms for terms in payable if _is_pipelines(terms)]):
        names = " or ".join(network.name for network in NETWORKS.values())
        raise TermsDeclined(
            f"The service offers no exact x402 v2 payment in USDC on {names}. Nothing was signed."
        )
    return min(payable, key=lambda terms: terms.price)


def _is_pipelines(terms: Terms) -> bool:
    return terms.version == 2 and terms.offer.max_timeout_seconds > 0
