"""Reading a seller's 402, and holding it to what the registry pins."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError
from x402.schemas.payments import PaymentRequirements

from pipeline_core.protocol import wire
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.networks import ADDRESS_PATTERN, NETWORKS, Network, same_address

_Model = TypeVar("_Model", bound=BaseModel)
_IDENTIFIER = "payment-identifier"
_UNSTATED_SECONDS = 300
_LONGEST_SECONDS = 24 * 3600  # far more than we ever sign for
_FLOWS = ("authorization", "upfront")  # safest first: an upfront seller collects before it works
_TOKEN_NAMES = {network.usdc_name for network in NETWORKS.values()}


class Challenge(BaseModel):
    """A 402, read loosely: one offer that we can't read must not hide one that we can."""

    version: int = Field(2, alias="x402Version")
    error: Any = None
    resource: Any = None
    accepts: list[Any]
    extensions: Any = None


@dataclass(frozen=True)
class Terms:
    offer: PaymentRequirements
    version: int = 2
    resource: str | None = None  # the URL that the seller says is being bought
    description: str = ""
    extensions: dict[str, Any] = field(default_factory=dict)
    stated: dict[str, Any] = field(default_factory=dict)  # the offer, as the seller wrote it

    @property
    def price(self) -> int:
        return int(self.offer.amount)

    def for_any_request(self) -> "Terms":
        """Without the URL, whose fields are one caller's data and not the next's."""
        stated = {name: value for name, value in self.stated.items() if name != "resource"}
        return replace(self, resource=None, stated=stated)

    def header(
        self, signed: wire.SignedAuthorization, url: str, *, echo: bool = True
    ) -> dict[str, str]:
        """Only the resource's URL is echoed: Coinbase's facilitator refuses a long description."""
        payment = {"x402Version": self.version, "payload": signed.model_dump(by_alias=True)}
        if self.version == 1:
            payment |= {"scheme": "exact", "network": self.stated["network"]}
            return {"X-PAYMENT": wire.encode_header(payment)}
        # The seller looks for its own words, so ours only fill the gaps.
        said = {name: value for name, value in self.stated.items() if value}
        accepted = self.stated | self.offer.model_dump(by_alias=True) | said
        payment |= {"accepted": accepted, "resource": {"url": self.resource or url}}
        extensions = dict(self.extensions) if echo else {}
        match declared := self.extensions.get(_IDENTIFIER, {}):
            case {"info": dict(info)}:  # with an id, a seller can repeat a lost answer
                identified = {**info, "id": signed.authorization.nonce[2:]}
                extensions[_IDENTIFIER] = {**declared, "info": identified}
        payment |= {"extensions": extensions} if extensions else {}
        return {"PAYMENT-SIGNATURE": wire.encode_header(payment)}


def read_header(value: str, shape: type[_Model]) -> _Model:
    """A seller's x402 header, which some leave as plain JSON. Raises ValueError."""
    plain = value.lstrip().startswith("{")
    return shape.model_validate_json(value) if plain else wire.decode_header(value, shape)


def read_challenge(headers: Mapping[str, str], body: bytes) -> Challenge | None:
    with suppress(ValueError):
        return read_header(headers.get("payment-required", ""), Challenge)
    with suppress(ValueError):
        return Challenge.model_validate_json(body)
    return None


def payable_terms(challenge: Challenge, network: Network) -> list[Terms]:
    """The offers that Pipeline's wallet could meet, the safest and then cheapest first."""
    if challenge.version not in (1, 2):
        raise _refusal(f"speaks x402 v{challenge.version}, and Pipeline pays with v1 and v2")
    read = [_read(entry, challenge) for entry in challenge.accepts if isinstance(entry, dict)]
    offers = [terms for terms in read if isinstance(terms, Terms)]
    if read and not offers:
        raise _refusal(f"makes an offer that we can't read: its {read[0]} is missing or malformed")
    if not (exact := [terms for terms in offers if _scheme(terms.offer) == "exact"]):
        schemes = _list(_scheme(terms.offer) for terms in offers)
        raise _refusal(f'offers no scheme that we can pay: {schemes}, not "exact"')
    if not (local := [terms for terms in exact if terms.offer.network == network.id]):
        networks = _list(terms.offer.network for terms in exact)
        raise _refusal(f"asks for another network: {networks}, not {network.id}")
    if not (in_usdc := [terms for terms in local if same_address(terms.offer.asset, network.usdc)]):
        raise _refusal(f"asks for another asset: {_list(t.offer.asset for t in local)}, not USDC")
    if not (payable := [t for t in in_usdc if re.fullmatch(ADDRESS_PATTERN, t.offer.pay_to)]):
        raise _refusal("names a payee that is not an address")
    return sorted(payable, key=lambda terms: (_risk(terms.offer, network), terms.price))


def pinned_terms(
    challenge: Challenge,
    network: Network,
    pay_to: str | None,
    budget: int,
    never: Collection[str] = (),
) -> Terms:
    """With a budget and no `pay_to`, any payee will do but those in `never`."""
    payable = payable_terms(challenge, network)
    if pay_to is None and not budget:
        raise _refusal(f"asks for {payable[0].price} base units, and is registered as free")
    if not (
        pinned := [t for t in payable if same_address(t.offer.pay_to, pay_to or t.offer.pay_to)]
    ):
        raise _refusal(f"names another payee: {payable[0].offer.pay_to}, not {pay_to}")
    pinned = [t for t in pinned if not any(same_address(t.offer.pay_to, ours) for ours in never)]
    if not pinned:
        raise _refusal("names Pipeline's own wallet as its payee")
    if not (affordable := [terms for terms in pinned if terms.price <= budget]):
        lowest = min(terms.price for terms in pinned)
        raise _refusal(f"asks a price of {lowest} base units, over its maximum of {budget}")
    return affordable[0]


def _read(entry: dict[str, Any], challenge: Challenge) -> Terms | str:
    """The terms, or the name of the field that is at fault.

    Sellers mix the two versions' names, and leave out what their own server doesn't need.
    """
    amount = str(entry.get("amount", entry.get("maxAmountRequired")))
    known = (n for n in NETWORKS.values() if entry.get("network") in (n.id, n.v1_name))
    network = next(known, None)
    domain = {"name": network.usdc_name, "version": network.usdc_version} if network else {}
    filled = {
        "amount": amount,
        "network": network.id if network else entry.get("network"),
        "maxTimeoutSeconds": _seconds(entry.get("maxTimeoutSeconds")),
        "extra": entry.get("extra") or domain,
    }
    try:
        offer = PaymentRequirements.model_validate(entry | filled)
    except ValidationError as error:
        return str(error.errors()[0]["loc"][0])
    if not re.fullmatch(r"[0-9]{1,30}", amount):
        return "amount"
    about = challenge.resource or {"url": entry.get("resource"), **entry}
    url, description = (
        (about.get("url"), about.get("description")) if isinstance(about, dict) else (about, "")
    )
    return Terms(
        offer,
        challenge.version,
        url if isinstance(url, str) else None,
        description if isinstance(description, str) else "",
        challenge.extensions if isinstance(challenge.extensions, dict) else {},
        entry,
    )


def _seconds(stated: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        return min(int(stated), _LONGEST_SECONDS) or _UNSTATED_SECONDS
    return _UNSTATED_SECONDS


def _scheme(offer: PaymentRequirements) -> str:
    """Anything but a bare "exact" needs a signature other than USDC's own."""
    extra, name = offer.extra, str(offer.extra.get("name") or "USDC")
    if (method := extra.get("assetTransferMethod") or "eip3009") != "eip3009":
        return f"{offer.scheme} by {method}"
    if (flow := extra.get("paymentFlow") or _FLOWS[0]) not in _FLOWS:
        return f"{offer.scheme} by {flow}"
    in_usdc = any(same_address(offer.asset, network.usdc) for network in NETWORKS.values())
    own_contract = same_address(str(extra.get("verifyingContract") or offer.asset), offer.asset)
    if in_usdc and not (name in _TOKEN_NAMES and own_contract):
        return f"{offer.scheme} by {name}"
    return offer.scheme


def _risk(offer: PaymentRequirements, network: Network) -> tuple[bool, int]:
    misnamed = offer.extra.get("name", network.usdc_name) != network.usdc_name
    return misnamed, _FLOWS.index(offer.extra.get("paymentFlow") or _FLOWS[0])


def _list(names: Iterable[str]) -> str:
    return one_line(", ".join(dict.fromkeys(names)), 100) or "none"


def _refusal(problem: str) -> StepFailure:
    return StepFailure("terms_refused", f"HTTP 402 from agent, which {problem}")
