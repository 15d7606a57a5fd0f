"""One task's story for a support request. The ledger tells it after the status has expired."""

from collections.abc import Iterator

from pipeline_core.domain.account import Transfer
from pipeline_core.domain.task import Record
from pipeline_core.protocol.networks import usdc
from pipeline_core.services.report import timestamp

_WEBHOOK = {
    None: "none asked for",
    "owed": "not delivered yet",
    "delivered": "delivered",
    "dead": "ran out of attempts; see `pipeline webhooks list`",
}


def tell(record: Record) -> Iterator[tuple[str, str]]:
    """Label and text. It quotes errors while the task's data is kept, but never payloads."""
    account, task = record.account, record.task
    yield "Task", record.task_id
    yield "Session", task.session_id if task else "erased with the caller's data"
    yield "Status", "turned down before any charge" if account.void else record.status
    yield "Started", timestamp(account.created_at)
    yield "Ended", timestamp(account.ended_at) if account.ended_at else "not yet"
    yield "Charge", f"{_transfer(account.charge)}, from {account.charge.payer}"
    for index, entry in enumerate(account.steps):
        step = task.steps[index] if task and index < len(task.steps) else None
        if entry.failure:
            outcome = f"failed ({entry.failure})" + (f": {step.error}" if step else "")
        elif entry.duration_ms is not None:
            outcome = f"completed in {entry.duration_ms} ms"
        else:
            outcome = "running" if step else "not reached"
        yield f"Step {index}", f"{entry.agent} {outcome}"
        if entry.payment:
            yield "", f"{_transfer(entry.payment)}, to {entry.payment.payee}"
    if account.refund:
        yield "Refund", _transfer(account.refund)
    elif account.outcome and account.refund_due:
        yield "Refund", "waiting for an authorization to be used or to expire"
    else:
        yield "Refund", "none"
    yield "Webhook", _WEBHOOK[account.webhook]
    yield "Account", "closed" if account.closed else "open"


def _transfer(transfer: Transfer) -> str:
    proof = f" in {transfer.transaction}" if transfer.transaction else ""
    return f"{usdc(transfer.amount)} USDC {transfer.status}{proof}"
