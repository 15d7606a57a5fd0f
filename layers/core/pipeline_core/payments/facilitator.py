"""The x402 facilitator, which checks authorizations and puts them on the chain.

The SDK's client raises on any status but 200, with the reason only in its message. Coinbase sends
refusals as 400 and pending settlements as 500, and telling those apart is the point here.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json
from x402.schemas import PaymentPayload, VerifyRequest

from pipeline_core.domain.account import Paid, Refused, Settlement, Unknown
from pipeline_core.infra.http import Http, HttpFailure, TimedOut
from pipeline_core.infra.settings import Settings
from pipeline_core.protocol.errors import one_line
from pipeline_core.protocol.networks import HASH_PATTERN

Credentials = Callable[[str, str], dict[str, str]]  # method and URL → headers

INSUFFICIENT_FUNDS = frozenset(
    {
        "insufficient_funds",
        "invalid_exact_evm_insufficient_balance",
        "invalid_exact_evm_insufficient_funds",
    }
)
# Reasons that a facilitator gives before it broadcasts anything. A used nonce and a failed
# transaction are missing on purpose: either may hide a payment that landed.
_BEFORE_BROADCAST = INSUFFICIENT_FUNDS | {
    "invalid_exact_evm_payload_authorization_valid_after",
    "invalid_exact_evm_payload_authorization_valid_before",
    "invalid_exact_evm_payload_authorization_value",
    "invalid_exact_evm_payload_authorization_value_mismatch",
    "invalid_exact_evm_payload_recipient_mismatch",
    "invalid_exact_evm_payload_signature",
    "invalid_exact_evm_payload_undeployed_smart_wallet",
    "invalid_network",
    "invalid_payload",
    "invalid_payment_requirements",
    "invalid_scheme",
    "invalid_x402_version",
    "missing_eip712_domain",
    "network_mismatch",
    "unsupported_scheme",
}
_VERIFY_SECONDS = 8


class FacilitatorDown(Exception):
    pass


@dataclass(frozen=True)
class Facilitator:
    http: Http
    url: str
    credentials: Credentials | None = None

    def verify(self, payment: PaymentPayload, deadline: float) -> Refused | None:
        deadline = min(deadline, time.time() + _VERIFY_SECONDS)
        problem = ""
        for _ in range(2):  # verifying changes nothing, so it is safe to ask twice
            try:
                status, answer = self._post("verify", payment, deadline)
            except TimedOut:
                raise FacilitatorDown("timed out") from None
            except HttpFailure as failure:
                problem = str(failure)
                continue
            if status == 200 and answer.get("isValid") is True:
                return None
            if (status in (200, 402) and answer.get("isValid") is False) or status == 400:
                return Refused(_reason(answer, "invalidReason") or "invalid_payload")
            problem = f"HTTP {status}"
        raise FacilitatorDown(problem)

    def settle(self, payment: PaymentPayload, deadline: float) -> Settlement:
        """One attempt, never repeated here: only a first attempt can be trusted as refused."""
        try:
            status, answer = self._post("settle", payment, deadline)
        except HttpFailure as failure:
            return Unknown(str(failure))
        transaction = str(answer.get("transaction") or "")
        if status == 200 and answer.get("success") is True:
            landed = re.fullmatch(HASH_PATTERN, transaction)
            return Paid(transaction, int(payment.accepted.amount)) if landed else Unknown("no hash")
        reason = _reason(answer, "errorReason")
        if status < 500 and reason in _BEFORE_BROADCAST and not transaction:
            return Refused(reason)
        return Unknown(f"HTTP {status} {reason}".strip())

    def _post(
        self, action: str, payment: PaymentPayload, deadline: float
    ) -> tuple[int, dict[str, Any]]:
        url = f"{self.url.rstrip('/')}/{action}"
        request = VerifyRequest(
            x402_version=2, payment_payload=payment, payment_requirements=payment.accepted
        )
        reply = self.http.send(
            "POST",
            url,
            deadline=deadline,
            headers=self.credentials("POST", url) if self.credentials else {},
            body=request.model_dump_json(by_alias=True, exclude_none=True).encode(),
        )
        try:
            answer = from_json(reply.body)
        except ValueError:
            answer = None
        return reply.status, answer if isinstance(answer, dict) else {}


def _reason(answer: dict[str, Any], field: str) -> str:
    return one_line(str(answer.get(field) or answer.get("errorType") or ""), 100)


def open_facilitator(settings: Settings, http: Http) -> Facilitator:
    if not settings.facilitator_secret_arn:
        return Facilitator(http, settings.facilitator_url)
    # Imported while the function starts, but only in a stack that has a Coinbase key.
    from pipeline_core.payments.coinbase import stored_credentials

    credentials = stored_credentials(settings.facilitator_secret_arn)
    return Facilitator(http, settings.facilitator_url, credentials)
