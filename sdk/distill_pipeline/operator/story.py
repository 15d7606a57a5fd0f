"""One task's story for a support request. The ledger tells it after the status has expired."""

from collections.abc import Iterator

from pipeline_core.domain.account import Account
from pipeline_core.domain.call import Call
from pipeline_core.domain.task import Task
from pipeline_core.domain.transfer import Transfer
from pipeline_core.protocol.answers import timestamp
from pipeline_core.protocol.networks import usdc
from pipeline_core.services.report import error_of
from pipeline_core.store.results import Results

_WEBHOOK = {
    None: "none asked for",
    "owed": "not delivered yet",
    "delivered": "delivered",
    "dead": "ran out of attempts; see `pipeline webhooks list`",
}


def tell(task: Task, results: Results) -> Iterator[tuple[str, str]]:
    """Label and text. It quotes errors while the task's data is kept, but never payloads."""
    account = task.account
    yield "Task", task.id
    yield "Session", task.kept.session_id if task.kept else "erased with the caller's data"
    yield "Status", "turned down, and never run" if account.void else task.status
    yield "Started", timestamp(account.created_at)
    yield "Ended", timestamp(account.ended_at) if account.ended_at else "not yet"
    yield "Charge", f"{_transfer(account.charge)}, from {account.charge.payer}"
    causes = results.read(task, filter(None, (step.cause for step in account.steps)))
    for index, step in enumerate(account.steps):
        outcome = "not reached" if step.status == "waiting" else str(step.status)
        if step.failure:
            error = error_of(step.failure, causes.get(step.cause or ""))
            outcome += f" ({step.failure})" + (f": {error}" if error else "")
        yield f"Step {index}", f"{account.agent_of(index)} {outcome}"
        yield from (("", _call(call)) for call in account.calls_of(index) if call.sent)
    yield "Refund", _refund(account)
    yield "Webhook", _WEBHOOK[task.webhook]
    yield "Account", "closed" if account.closed else "open"


def _call(call: Call) -> str:
    took = "is running" if call.duration_ms is None else f"took {call.duration_ms} ms"
    paid = f"{_transfer(call.payment)}, to {call.payment.payee}" if call.payment else "no payment"
    return f"call {call.key} to {call.agent} {took}: {paid}"


def _refund(account: Account) -> str:
    if account.written_off and not account.refunded:
        return f"{usdc(account.refund_due)} USDC written off"
    if account.refund:
        return _transfer(account.refund)
    if account.outcome and account.refund_due:
        return "waiting for an authorization to be used or to expire"
    return "none"


def _transfer(transfer: Transfer) -> str:
    proof = f" in {transfer.transaction}" if transfer.transaction else ""
    return f"{usdc(transfer.amount)} USDC {transfer.status}{proof}"
