"""Reading a seller's 402, and holding it to what the registry pins."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from x402.schemas import PaymentRequirements, ResourceInfo

from pipeline_core.protocol import wire
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.networks import ADDRESS_PATTERN, Network, same_address

_IDENTIFIER = "payment-identifier"


class Challenge(BaseModel):
    """A 402, read loosely: one offer that we can't read must not hide one that we can."""

    version: int = Field(2, alias="x402Version")
    error: Any = None
    resource: ResourceInfo | str | None = None
    accepts: list[Any]
    extensions: dict[str, Any] | None = None


@dataclass(frozen=True)
class Terms:
    offer: PaymentRequirements
    resource: ResourceInfo | None
    identifier: Any = None  # the seller's payment-identifier extension, if it has one

    @property
    def price(self) -> int:
        return int(self.offer.amount)

    def identify(self, payment_id: str) -> dict[str, Any] | None:
        """Some sellers require an id, and with one they can repeat an answer that was lost."""
        match self.identifier:
            case {"info": dict(info)}:
                return {_IDENTIFIER: {**self.identifier, "info": {**info, "id": payment_id}}}
        return None


def read_challenge(headers: Mapping[str, str], body: bytes) -> Challenge | None:
    with suppress(ValueError):
        if header := headers.get("payment-required"):
            return wire.decode_header(header, Challenge)
        return Challenge.model_validate_json(body)
    return None


def payable_terms(challenge: Challenge, network: Network) -> list[Terms]:
    """The offers that Pipeline's wallet could meet, cheapest first. Never empty."""
    if challenge.version != 2:
        raise _refusal(f"speaks only x402 v{challenge.version}, and Pipeline pays with v2")
    offers = []
    for entry in challenge.accepts:
        with suppress(ValidationError):
            offer = PaymentRequirements.model_validate(entry)
            if re.fullmatch(r"[0-9]{1,30}", offer.amount):
                offers.append(offer)
    if not (exact := [offer for offer in offers if _scheme(offer) == "exact"]):
        raise _refusal(
            f'offers no scheme that we can pay: {_list(map(_scheme, offers))}, not "exact"'
        )
    if not (local := [offer for offer in exact if offer.network == network.id]):
        raise _refusal(
            f"asks for another network: {_list(o.network for o in exact)}, not {network.id}"
        )
    if not (in_usdc := [offer for offer in local if same_address(offer.asset, network.usdc)]):
        raise _refusal(f"asks for another asset: {_list(offer.asset for offer in local)}, not USDC")
    if not (payable := [offer for offer in in_usdc if re.fullmatch(ADDRESS_PATTERN, offer.pay_to)]):
        raise _refusal("names a payee that is not an address")
    resource = challenge.resource
    if isinstance(resource, str):
        resource = ResourceInfo(url=resource)
    identifier = (challenge.extensions or {}).get(_IDENTIFIER)
    return sorted((Terms(o, resource, identifier) for o in payable), key=lambda terms: terms.price)


def pinned_terms(challenge: Challenge, network: Network, pay_to: str | None, budget: int) -> Terms:
    payable = payable_terms(challenge, network)
    if pay_to is None:
        raise _refusal(f"asks for {payable[0].price} base units, and is registered as free")
    if not (pinned := [terms for terms in payable if same_address(terms.offer.pay_to, pay_to)]):
        raise _refusal(f"names another payee: {payable[0].offer.pay_to}, not {pay_to}")
    if pinned[0].price > budget:
        raise _refusal(
            f"asks a price of {pinned[0].price} base units, over its maximum of {budget}"
        )
    return pinned[0]


def _scheme(offer: PaymentRequirements) -> str:
    method = offer.extra.get("assetTransferMethod", "eip3009")
    return offer.scheme if method == "eip3009" else f"{offer.scheme} by {method}"


def _list(names: Iterable[str]) -> str:
    return one_line(", ".join(dict.fromkeys(names)), 100) or "none"


def _refusal(problem: str) -> StepFailure:
    return StepFailure("terms_refused", f"HTTP 402 from agent, which {problem}")
