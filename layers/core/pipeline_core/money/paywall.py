"""Our side of x402: the terms that we state, and the payment that a caller answers with."""

import hashlib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError
from x402.schemas.payments import PaymentPayload, PaymentRequired, PaymentRequirements, ResourceInfo
from x402.schemas.responses import SettleResponse

from pipeline_core.infra.part import part
from pipeline_core.money.transfer import Refused, Transfer
from pipeline_core.protocol import retry_secret, wire
from pipeline_core.protocol.errors import Rejection, one_line
from pipeline_core.protocol.networks import Network, same_address

OFFERED_SECONDS = 300
# Shorter, and an authorization may lapse while it settles. Longer, and a settlement of unknown
# fate keeps its caller waiting too long for a verdict.
MIN_VALID_SECONDS = 10
MAX_VALID_SECONDS = 3600
_CLOCK_SLACK = 60


class PaymentRefused(Exception):
    """Becomes a 402. Clients answer that by paying again, so it must be sure that nothing moved."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def missing(cls) -> Self:
        return cls("payment_required", "Payment required")

    @classmethod
    def by_facilitator(cls, refused: Refused) -> Self:
        detail = f" ({refused.detail})" if refused.detail else ""
        return cls("payment_refused", f"The payment was refused: {refused.reason}{detail}")


class _Version(BaseModel):
    number: Any = Field(None, alias="x402Version")


class Payment(BaseModel):
    accepted: PaymentRequirements
    signed: wire.SignedAuthorization = Field(alias="payload")
    extensions: dict[str, Any] | None = None

    @property
    def authorization(self) -> wire.Authorization:
        return self.signed.authorization

    @property
    def identifier(self) -> Any:
        """The id in the payment-identifier extension, if the client sent one."""
        found: Any = self.extensions
        for name in ("payment-identifier", "info", "id"):
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def fingerprint(self) -> str:
        return hashlib.sha256(self.signed.model_dump_json().lower().encode()).hexdigest()

    def check_validity(self, now: float, at_least: int = MIN_VALID_SECONDS) -> None:
        seconds = self.authorization.valid_before - int(now)
        if not at_least <= seconds <= MAX_VALID_SECONDS + _CLOCK_SLACK:
            raise PaymentRefused(
                "invalid_validity",
                f"validBefore is {seconds} s from now, and must be between {MIN_VALID_SECONDS} "
                f"and {MAX_VALID_SECONDS} s. Sign again.",
            )

    def transfer(self, now: float) -> Transfer:
        return Transfer(
            network=self.accepted.network,
            payer=self.authorization.payer,
            payee=self.authorization.payee,
            amount=self.authorization.value,
            nonce=self.authorization.nonce.lower(),
            signed_at=int(now),
            valid_before=self.authorization.valid_before,
        )


def read_payment(headers: Mapping[str, str]) -> Payment | PaymentRefused:
    """A refusal is returned, not raised: a bad request must get its 400 first."""
    wrong_version = PaymentRefused(
        "invalid_x402_version",
        "Only x402 version 2 is accepted. Pay in a PAYMENT-SIGNATURE header.",
    )
    if not (header := headers.get("payment-signature")):
        return wrong_version if headers.get("x-payment") else PaymentRefused.missing()
    try:
        if wire.decode_header(header, _Version).number != 2:
            return wrong_version
        return wire.decode_header(header, Payment)
    except ValueError as error:
        place = error.errors()[0]["loc"] if isinstance(error, ValidationError) else ()
        problem = f"has no valid {'.'.join(map(str, place))}" if place else "is not base64 of JSON"
        return PaymentRefused("invalid_payload", f"PAYMENT-SIGNATURE {one_line(problem, 120)}.")


@part
class Paywall:
    network: Network
    pay_to: str
    resource: ResourceInfo
    extensions: dict[str, Any]

    def check(self, payment: Payment, price: int) -> PaymentPayload:
        """What to show the facilitator: the caller's authorization, under our own terms."""
        accepted, authorization = payment.accepted, payment.authorization
        if accepted.scheme != "exact":
            raise PaymentRefused("unsupported_scheme", 'Pay with the "exact" scheme.')
        if accepted.network != self.network.id:
            raise PaymentRefused("invalid_network", f"Pay on the network {self.network.id}.")
        if not same_address(accepted.asset, self.network.usdc):
            raise PaymentRefused("invalid_asset", f"Pay in the asset USDC, {self.network.usdc}.")
        if not same_address(authorization.payee, self.pay_to):
            raise PaymentRefused("wrong_recipient", f"The recipient must be {self.pay_to}.")
        if same_address(authorization.payer, self.pay_to):
            raise PaymentRefused("self_payment", "The payer and the recipient must differ.")
        if authorization.value != price:
            raise PaymentRefused(
                "wrong_amount",
                f"The amount is {authorization.value} base units, and the price is {price}.",
            )
        return payment.signed.payload(self._terms(price), self.resource, self.extensions)

    def listing(self, price: int) -> Rejection:
        """The 402 for a probe. Crawlers publish it, so it has no retry secret."""
        return self._required(self._terms(price), PaymentRefused.missing())

    def challenge(self, price: int, refusal: PaymentRefused, now: float) -> Rejection:
        terms = self._terms(price)
        terms.extra |= retry_secret.offered(now)
        return self._required(terms, refusal)

    def _required(self, terms: PaymentRequirements, refusal: PaymentRefused) -> Rejection:
        required = PaymentRequired(
            error=str(refusal),
            resource=self.resource,
            accepts=[terms],
            extensions=self.extensions,
        )
        body = required.model_dump(by_alias=True, exclude_none=True)
        # The Distill suite's browser client reads the body, under x402 v1's names.
        body["accepts"][0] |= {"maxAmountRequired": terms.amount, "resource": self.resource.url}
        headers = {"PAYMENT-REQUIRED": wire.encode_header(required)}
        return Rejection(402, refusal.code, str(refusal), headers=headers, details=body)

    def _terms(self, price: int) -> PaymentRequirements:
        return wire.requirements(self.network, self.pay_to, price, OFFERED_SECONDS)


def receipt_headers(charge: Transfer) -> dict[str, str]:
    if charge.transaction is None:
        return {}
    receipt = SettleResponse(
        success=True, payer=charge.payer, transaction=charge.transaction, network=charge.network
    )
    return {"PAYMENT-RESPONSE": wire.encode_header(receipt)}
