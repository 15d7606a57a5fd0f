"""A task, and every change that can happen to it.

A change may be applied again to a fresher copy after a lost race, so each one first checks that it
still applies. Once a task has ended, none of them touches its steps again.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pipeline_core.language.plan import Plan
from pipeline_core.money.transfer import Paid, Refused, Settlement, Transfer
from pipeline_core.protocol import limits
from pipeline_core.runs.model.account import Account, Outcome, Stop
from pipeline_core.runs.model.advance import Fail, Opener, advance, always_run, is_awaited
from pipeline_core.runs.model.call import (
    INTERNAL_ERROR,
    OUTPUTS_TOO_LARGE,
    STOPPED,
    UNPAID,
    Call,
    Result,
)

Status = Literal["queued", "running"] | Outcome

REDELIVERY_SECONDS = 3 * 24 * 3600


@dataclass(frozen=True)
class Delivery:
    """How the webhook has fared. It is kept beside the plan, so its sender needs no ledger."""

    fate: Literal["delivered", "dead"] | None = None
    attempts: int = 0
    reminders: int = 0  # since the sender was last heard from
    changed_at: int = 0
    next_at: int = 0  # no attempt is made before this


@dataclass
class Task:
    account: Account
    kept: Plan | None  # None once the caller's data is erased
    delivery: Delivery = field(default_factory=Delivery)
    # For the store: the item that the account was read from, and results that came with the plan.
    item: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    results: dict[str, Result] = field(default_factory=dict, compare=False, repr=False)

    @property
    def id(self) -> str:
        return self.account.task_id

    @property
    def plan(self) -> Plan:
        """For where the caller's data cannot have been erased yet."""
        if self.kept is None:
            raise LookupError(f"the data of task {self.id} is gone")
        return self.kept

    @property
    def status(self) -> Status:
        return self.account.outcome or ("running" if self.account.begun else "queued")

    @property
    def webhook(self) -> Literal["owed", "delivered", "dead"] | None:
        asked = self.kept and self.kept.callback and self.account.outcome and not self.account.void
        return self.delivery.fate or self.account.webhook or ("owed" if asked else None)

    @property
    def expires_at(self) -> float | None:
        ended_at = self.account.ended_at
        return None if ended_at is None else ended_at + (self.kept.lifetime if self.kept else 0)

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and (not self.kept or now >= self.expires_at)

    @property
    def erase_at(self) -> float | None:
        """When nothing needs the caller's data any more. None while that is not yet known."""
        if self.expires_at is None or self.webhook == "owed":
            return None
        redelivery = self.delivery.changed_at + REDELIVERY_SECONDS if self.webhook == "dead" else 0
        return max(self.expires_at, redelivery)

    def draft(self) -> "Task":
        # Several times as quick as a deep copy.
        return replace(self, account=Account.model_validate_json(self.account.document()))

    def running(self, key: str) -> Call | None:
        call = self.account.calls.get(key)
        return call if call and call.status == "running" else None

    def settle_charge(self, settlement: Settlement, now: float, opener: Opener) -> None:
        if self.account.charge.final:
            return
        self.account.charge.resolve(settlement)
        if isinstance(settlement, Refused):
            self.stop(UNPAID, now)
        elif isinstance(settlement, Paid):
            advance(self.plan, self.account, now, opener)

    def void(self, now: float, *, follow: bool) -> None:
        """Take back a sale. An authorization that has been sent to be settled must be followed."""
        charge = self.account.charge
        if charge.status == "pending":
            (charge.hear if follow else charge.resolve)(Refused("void"))
            self.account.void = True
            self.stop(UNPAID, now)

    def stop(self, code: str, now: float) -> None:
        """Sign nothing new. The task ends when its calls in flight have."""
        if not self.account.outcome:
            self.account.stop = self.account.stop or Stop(code=code, at=now)
            advance(self.plan, self.account, now)

    def begin(self) -> None:
        self.account.begun = True

    def may_pay(self, key: str) -> bool:
        """After a stop, only a call with a payment under way may sign its one nonce again."""
        call = self.running(key)
        return call is not None and bool(call.attempts or not self.account.stop)

    def authorize(self, key: str, transfer: Transfer, deadline: float) -> None:
        if not self.may_pay(key):
            return
        call = self.account.calls[key]
        if call.payment:
            call.payment.cover(transfer)
        else:
            call.payment = transfer.model_copy()
        call.sent, call.wakes_at = True, None
        call.attempts = sorted({*(call.attempts or ()), deadline})

    def reuse(self, key: str, number: int) -> None:
        """Give a call one of the plan's `reusable` results, unless another call has taken it."""
        taken = any(call.reuses == number for call in self.account.calls.values())
        if (call := self.running(key)) and not taken:
            call.reuses = number

    def pause(self, agent: str, seconds: float, now: float) -> None:
        """A seller has asked for a wait, which holds for all of this task's calls to it."""
        pause = self.account.pause_of(agent)
        pause.extend(seconds, now)
        self.account.pauses = (self.account.pauses or {}) | {agent: pause}

    def sleep(self, key: str, until: float, now: float, attempt: float, sent: bool) -> None:
        """Note that a call's strand will sleep, so that a stop need not wait for it to wake.

        `attempt` is the deadline of the attempt that has given up.
        """
        if (call := self.running(key)) is None:
            return
        call.attempts = [one for one in call.attempts or () if one != attempt and one > now] or None
        if call.attempts:  # a rival may be holding an answer
            return
        if is_awaited(call, self.account, until):
            call.wakes_at, call.sent = until, sent
        else:
            self.record(key, Result(failure=STOPPED, sent=sent), now)

    def record(self, key: str, result: Result, now: float, opener: Opener = always_run) -> None:
        if (call := self.running(key)) is None:
            return
        call.sent, call.wakes_at = result.sent, None
        if call.payment and result.transaction:
            call.payment.hear(Paid(result.transaction, call.payment.amount))
        if result.job:  # it stays in flight
            call.polled, call.attempts = True, None
            return
        call.duration_ms, call.ended_at = result.duration_ms, round(now, 3)
        if result.output is None:
            call.interrupted = result.interrupted
            call.end(result.failure)
        elif result.output.size + self.account.output_bytes > limits.TASK_OUTPUT_BYTES:
            # It can still be read. But no step can use it, nor any answer that we might buy next.
            call.interrupted = True
            call.end(OUTPUTS_TOO_LARGE)
            stop = Stop(code=OUTPUTS_TOO_LARGE, step=call.step, at=now)
            self.account.stop = self.account.stop or stop
        else:
            call.output_size, call.reused = result.output.size, result.reused or None
            call.end(None)
            self.account.pause_of(call.agent).count = 0
        advance(self.plan, self.account, now, opener, after=call)

    def abandon(self, key: str, result: Result | None, now: float) -> None:
        """The strand that was making this call has died. An answer that it stored still counts."""
        if (call := self.running(key)) is None:
            return
        culprit = None if result else call.step
        self.account.stop = self.account.stop or Stop(code=INTERNAL_ERROR, step=culprit, at=now)
        result = result or Result(failure=INTERNAL_ERROR, sent=call.sent)
        # Working out the task's `output` may be what the strand died of, so that is not tried.
        self.record(key, result, now, lambda _account, _index: Fail(INTERNAL_ERROR))
