"""One task's story for a support request. The ledger tells it after the status has expired."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from distill_pipeline.operator.summaries import outline
from pipeline_core.money.transfer import Transfer
from pipeline_core.protocol.answers import timestamp
from pipeline_core.protocol.networks import usdc
from pipeline_core.runs.model.account import Account, Debt
from pipeline_core.runs.model.call import Call, Result
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.status.report import error_of
from pipeline_core.runs.store.results import Results

_WEBHOOK = {
    None: "none asked for",
    "owed": "not delivered yet",
    "delivered": "delivered",
    "dead": "ran out of attempts; see `pipeline webhooks list`",
}


@dataclass(frozen=True)
class Story:
    """It quotes errors, step ids and URLs while the task's data is kept, but never payloads."""

    task: Task
    account: Account
    causes: Mapping[str, Result]

    @classmethod
    def of(cls, task: Task, results: Results) -> "Story":
        keys = {step.cause for step in task.account.steps if step.cause}
        keys |= {key for key, call in task.account.calls.items() if call.failure}
        return cls(task, task.account, results.read(task, keys))

    def facts(self) -> dict[str, Any]:
        task, account = self.task, self.account
        return outline(account) | {
            "session_id": task.kept.session_id if task.kept else None,
            "void": account.void,
            "charge": _movement(account.charge),
            "steps": [self._step_facts(index) for index in range(len(account.steps))],
            "fees": account.fees_due if account.fees else None,
            "refund": _movement(account.refund),
            "payout": _movement(account.payout),
            "written_off": account.written_off,
            "webhook": task.webhook,
        }

    def lines(self) -> Iterator[tuple[str, str]]:
        """Label and text."""
        task, account, edition = self.task, self.account, self.account.edition
        yield "Task", task.id
        if edition:
            yield "Workflow", f"{edition.name}, version {edition.version}"
        yield "Session", task.kept.session_id if task.kept else "erased with the caller's data"
        yield "Status", "turned down, and never run" if account.void else task.status
        if account.stop and account.outcome != "completed" and not account.void:
            place = "" if account.stop.step is None else f", at step {account.stop.step}"
            yield "Stopped", account.stop.code + place
        yield "Started", timestamp(account.created_at)
        yield "Ended", timestamp(account.ended_at) if account.ended_at else "not yet"
        yield "Charge", f"{_transfer(account.charge)}, from {account.charge.payer}"
        for index in range(len(account.steps)):
            yield f"Step {index}", self._step(index)
            yield from (("", line) for call in account.calls_of(index) for line in self._call(call))
        if account.fees and account.charge.moved and not account.void:
            kept = account.charge.amount - account.cost - account.refund_due - account.payout_due
            yield "Fees", f"{usdc(kept)} USDC{'' if account.outcome else ' so far'}"
        yield "Refund", _debt(account, "refund")
        if edition and edition.markup:
            yield "Payout", f"{_debt(account, 'payout')}, for the author {edition.author}"
        yield "Webhook", _WEBHOOK[task.webhook]
        yield "Account", "closed" if account.closed else "open"

    def _step_facts(self, index: int) -> dict[str, Any]:
        step, plan = self.account.steps[index], self.task.kept
        return {
            "id": plan.steps[index].id if plan else None,
            "agent": self.account.agent_of(index),
            "status": step.status,
            "items": step.items,
            "error_code": step.failure,
            "error": self._error(step.failure, step.cause),
            "calls": [self._call_facts(call) for call in self.account.calls_of(index)],
        }

    def _call_facts(self, call: Call) -> dict[str, Any]:
        return call.model_dump(include={"agent", "item", "status", "sent", "duration_ms"}) | {
            "fallback": call.choice > 0,
            "polled": bool(call.polled),
            "reused": bool(call.reused),
            "error_code": call.failure,
            "error": self._error(call.failure, call.key),
            "payment": _movement(call.payment),
        }

    def _step(self, index: int) -> str:
        account, step, plan = self.account, self.account.steps[index], self.task.kept
        name = f"{plan.steps[index].id}: " if plan and account.fees else ""
        waiting = "not reached" if account.outcome else "waiting"
        text = f"{name}{self._label(index, account.agent_of(index))} "
        text += waiting if step.status == "waiting" else step.status
        if step.items is not None and (not plan or plan.steps[index].max_items is not None):
            text += f", with {step.items} item{'s' * (step.items != 1)}"
        return text + self._why(step.failure, step.cause)

    def _call(self, call: Call) -> Iterator[str]:
        """One that failed its step unsent is told by the step's own line."""
        explained = self.account.steps[call.step].cause == call.key
        if explained and not call.sent:
            return
        role = "fallback" if call.choice else "call"
        item = "" if call.item is None else f" for item {call.item}"
        subject = f"{role} {call.key} to {self._label(call.step, call.agent)}{item}"
        took = "is running" if call.status == "running" else f"took {call.duration_ms or 0} ms"
        if call.reused:
            yield f"{subject} was reused from the task that this one resumed: no payment"
        elif call.sent or call.status == "running":
            paid = call.payment and f"{_transfer(call.payment)}, to {call.payment.payee}"
            yield f"{subject} {took}{', polled' if call.polled else ''}: {paid or 'no payment'}"
        else:
            yield f"{subject} was not sent"
        if call.failure and not explained:
            yield f"  it failed{self._why(call.failure, call.key)}"

    def _label(self, index: int, agent: str) -> str:
        choices = self.task.kept.steps[index].choices if self.task.kept else []
        return next((choice.label for choice in choices if choice.agent == agent), agent)

    def _error(self, failure: str | None, key: str | None) -> str | None:
        return error_of(failure, self.causes.get(key or "")) or None

    def _why(self, failure: str | None, key: str | None) -> str:
        error = self._error(failure, key)
        return f" ({failure}){f': {error}' if error else ''}" if failure else ""


def _debt(account: Account, debt: Debt) -> str:
    owed = account.outstanding(debt)
    if account.written_off and owed:
        return f"{usdc(owed)} USDC written off"
    if sent := account.transfer_for(debt):
        return _transfer(sent)
    if account.outcome and owed:
        if account.is_known(debt):
            return f"{usdc(owed)} USDC not sent yet"
        return "waiting for an authorization to be used or to expire"
    return "none"


def _transfer(transfer: Transfer) -> str:
    proof = f" in {transfer.transaction}" if transfer.transaction else ""
    return f"{usdc(transfer.amount)} USDC {transfer.status}{proof}"


def _movement(transfer: Transfer | None) -> dict[str, Any] | None:
    fields = {"payer", "payee", "amount", "status", "transaction", "final"}
    return transfer.model_dump(include=fields) if transfer else None
