"""The x402 facilitator, which checks authorizations and puts them on the chain.

The x402 SDK's client raises on any status but 200, with the reason only in its message. Coinbase
sends refusals as 400 and pending settlements as 500, and telling those apart is the point here.
"""

import re
from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.parameters.exceptions import GetParameterError
from pydantic_core import from_json
from x402.schemas.payments import PaymentPayload
from x402.schemas.responses import VerifyRequest

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http, HttpFailure, Unreachable
from pipeline_core.infra.part import part
from pipeline_core.infra.retry import Backoff
from pipeline_core.infra.settings import Settings
from pipeline_core.money.debt import SMALLEST_TRANSFER
from pipeline_core.money.transfer import Paid, Refused, Settlement, Unknown
from pipeline_core.protocol.errors import one_line
from pipeline_core.protocol.networks import HASH_PATTERN

Credentials = Callable[[str, str], dict[str, str]]  # method and URL → headers

_TOO_LOW, _INVALID = "amount_too_low", "invalid_payload"  # it has given both for a smaller one
# Reasons that are given only before anything is broadcast. A used nonce, a failed transaction,
# `invalid_payload` and a bad signature are missing on purpose: each has hidden a landed payment.
_PAYERS_FAULT = {
    _TOO_LOW,
    "insufficient_funds",
    "invalid_exact_evm_insufficient_balance",
    "invalid_exact_evm_insufficient_funds",
    "invalid_exact_evm_payload_authorization_valid_after",
    "invalid_exact_evm_payload_authorization_valid_before",
    "invalid_exact_evm_payload_authorization_value",
    "invalid_exact_evm_payload_authorization_value_mismatch",
    "invalid_exact_evm_payload_recipient_mismatch",
    "invalid_exact_evm_payload_undeployed_smart_wallet",
    "kyt_risk_detected",
}
# The operator's billing, or terms that we wrote ourselves.
_OUR_FAULT = {
    "invalid_network",
    "invalid_payment_requirements",
    "invalid_scheme",
    "invalid_x402_version",
    "missing_eip712_domain",
    "network_mismatch",
    "payment_method_required",
    "unsupported_scheme",
}
_TURNED_AWAY = (401, 403, 404, 405, 429)
_VERIFY_SECONDS = 8
_TWICE = Backoff(first=0, longest=0, tries=2)  # verifying changes nothing


class FacilitatorDown(Exception):
    pass


@part
class Facilitator:
    http: Http
    url: str
    clock: Clock
    credentials: Credentials | None = None

    def verify(self, payment: PaymentPayload, deadline: float) -> Refused | None:
        deadline = min(deadline, self.clock.now() + _VERIFY_SECONDS)
        problem = ""
        for _ in _TWICE.attempts(self.clock, deadline):
            try:
                status, answer = self._post("verify", payment, deadline)
            except HttpFailure as failure:
                problem = str(failure)
                continue
            if status == 200 and answer.get("isValid") is True:
                return None
            refusal = _refusal(status, answer, "invalid")
            invalid = status == 400 or (status < 500 and answer.get("isValid") is False)
            if not refusal.ours and (invalid or refusal.reason in _PAYERS_FAULT):
                refusal = Refused(refusal.reason or _INVALID, refusal.detail)
                if may_be_too_small(int(payment.accepted.amount), refusal):
                    hint = f"the facilitator may take no less than {SMALLEST_TRANSFER} base units"
                    return Refused(refusal.reason, hint)
                return refusal
            problem = f"HTTP {status} {refusal.reason}".strip()
        raise FacilitatorDown(problem)

    def settle(self, payment: PaymentPayload, deadline: float) -> Settlement:
        """One attempt, never repeated here: only a first attempt can be trusted as refused."""
        try:
            status, answer = self._post("settle", payment, deadline)
        except Unreachable as failure:
            return Refused("unreachable", str(failure), ours=True)
        except HttpFailure as failure:
            return Unknown(str(failure))
        transaction = str(answer.get("transaction") or "")
        if status == 200 and answer.get("success") is True:
            landed = re.fullmatch(HASH_PATTERN, transaction)
            return Paid(transaction, int(payment.accepted.amount)) if landed else Unknown("no hash")
        refusal = _refusal(status, answer, "error")
        if status < 500 and not transaction and (refusal.ours or refusal.reason in _PAYERS_FAULT):
            return refusal
        return Unknown(f"HTTP {status} {refusal.reason}".strip())

    def _post(
        self, action: str, payment: PaymentPayload, deadline: float
    ) -> tuple[int, dict[str, Any]]:
        url = f"{self.url.rstrip('/')}/{action}"
        request = VerifyRequest(
            x402_version=2, payment_payload=payment, payment_requirements=payment.accepted
        )
        try:
            headers = self.credentials("POST", url) if self.credentials else {}
        except (GetParameterError, ValueError) as error:
            raise Unreachable(f"its key can't be used ({type(error).__name__})") from None
        body = request.model_dump_json(by_alias=True, exclude_none=True).encode()
        reply = self.http.send("POST", url, deadline=deadline, headers=headers, body=body)
        try:
            answer = from_json(reply.body)
        except ValueError:
            answer = None
        return reply.status, answer if isinstance(answer, dict) else {}


def may_be_too_small(amount: int, outcome: Settlement) -> bool:
    match outcome:
        case Refused(words) | Unknown(words):
            return amount < SMALLEST_TRANSFER and words.endswith((_TOO_LOW, _INVALID))
    return False


def _refusal(status: int, answer: dict[str, Any], prefix: str) -> Refused:
    reason = one_line(str(answer.get(f"{prefix}Reason") or answer.get("errorType") or ""), 100)
    detail = one_line(str(answer.get(f"{prefix}Message") or answer.get("errorMessage") or ""), 200)
    if reason in _OUR_FAULT or (status in _TURNED_AWAY and reason not in _PAYERS_FAULT):
        return Refused(reason or f"HTTP {status}", detail, ours=True)
    return Refused(reason, detail)


def open_facilitator(settings: Settings, http: Http, clock: Clock) -> Facilitator:
    if not settings.facilitator_secret_arn:
        return Facilitator(http, settings.facilitator_url, clock)
    # Imported while the function starts, but only in a stack that has a Coinbase key.
    from pipeline_core.money.coinbase import stored_credentials

    credentials = stored_credentials(settings.facilitator_secret_arn)
    return Facilitator(http, settings.facilitator_url, clock, credentials)
