"""Recognising a request that we have been paid for already."""

import re
import time
from collections.abc import Mapping

from pipeline_core.payments.chain import Chain, ChainDown
from pipeline_core.payments.facilitator import INSUFFICIENT_FUNDS, Facilitator
from pipeline_core.payments.paywall import Payment, PaymentRefused, Paywall, receipt_headers
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import Rejection, bad_request, unavailable
from pipeline_core.protocol.networks import Network
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.services.report import receipt
from pipeline_core.store.claims import Standing, Ticket

_KEY = re.compile(rf"[ -~]{{1,{limits.IDEMPOTENCY_KEY_LENGTH}}}")


def ticket_for(
    network: Network, request: InvokeRequest, payment: Payment, headers: Mapping[str, str]
) -> Ticket:
    return Ticket(
        network,
        payer=payment.authorization.payer,
        nonce=payment.authorization.nonce,
        key=idempotency_key(headers, payment.identifier),
        payment_hash=payment.fingerprint(),
        request_hash=request.fingerprint(),
    )


def idempotency_key(headers: Mapping[str, str], identifier: object = None) -> str | None:
    spellings = {
        "Idempotency-Key": headers.get("idempotency-key", "").strip().strip('"') or None,
        "The payment-identifier id": identifier,
    }
    keys = set()
    for name, key in spellings.items():
        if isinstance(key, str) and _KEY.fullmatch(key):
            keys.add(key)
        elif key is not None:
            length = limits.IDEMPOTENCY_KEY_LENGTH
            message = f"{name} must be 1 to {length} printable ASCII characters."
            raise bad_request("invalid_idempotency_key", message)
    if len(keys) > 1:
        message = (
            "Idempotency-Key and the payment-identifier id differ. Send one, or make them equal."
        )
        raise bad_request("invalid_idempotency_key", message)
    return keys.pop() if keys else None


def recognise(
    standing: Standing,
    payment: Payment,
    paywall: Paywall,
    facilitator: Facilitator,
    chain: Chain,
    deadline: float,
) -> Record | None:
    """The task that this request has bought before, if it has."""
    if claim := standing.on_authorization:
        if not (claim.same_payment and claim.same_request):
            message = "This payment was used for a different request. Sign a new one."
            raise Rejection(409, "payment_reused", message)
    elif claim := standing.on_key:
        _authenticate(payment, paywall, facilitator, chain, deadline)
        if not claim.same_request:
            message = "This idempotency key was used for a different request. Use a new key."
            raise Rejection(409, "idempotency_key_reused", message)
    else:
        return None
    record = claim.record
    if record.expired(time.time()):
        raise Rejection(
            410,
            "task_expired",
            "This request was made before, and its task has expired. Nothing more was charged.",
            headers=receipt_headers(record.account),
            details={"task_id": record.task_id, "payment": receipt(record.account)},
        )
    return record


def _authenticate(
    payment: Payment, paywall: Paywall, facilitator: Facilitator, chain: Chain, deadline: float
) -> None:
    """A key is its payer's alone. The new authorization proves who asks, and is never settled."""
    payload = paywall.check(payment, payment.authorization.value, time.time())
    if (refused := facilitator.verify(payload, deadline)) is None:
        return
    if refused.reason in INSUFFICIENT_FUNDS:
        # The first charge may have emptied their wallet. A facilitator needn't have looked at the
        # signature by then, so we do. Only this rare path pays for loading eth-account.
        from pipeline_core.payments.ownership import signed_by_payer

        try:
            if signed_by_payer(chain, payment.signed):
                return
        except ChainDown:
            message = "The chain can't be read just now. Nothing more was charged. Try again."
            raise unavailable("chain_unavailable", message, 5) from None
    raise PaymentRefused.by_facilitator(refused)
