"""A task and its account, and every change of state that the two make together.

A change may be applied again to a fresher copy after a lost race, so each one first checks that it
still applies. Once a task has ended, none of them touches its steps again.
"""

from dataclasses import dataclass, field

from pipeline_core.domain.account import Account, Outcome, Refused, Settlement, Transfer
from pipeline_core.domain.plan import Blob, Status, Step, Task
from pipeline_core.protocol.errors import StepFailure, one_line

REDELIVERY_SECONDS = 3 * 24 * 3600


@dataclass
class Record:
    account: Account
    task: Task | None  # None once the caller's data is erased
    # Which stored versions this copy was read from.
    revision: str = field(default="", compare=False)
    task_revision: str = field(default="", compare=False)

    @property
    def task_id(self) -> str:
        return self.account.task_id

    @property
    def live(self) -> Task:
        """The task, where it cannot have been erased yet."""
        if self.task is None:
            raise LookupError(f"the data of task {self.task_id} is gone")
        return self.task

    @property
    def status(self) -> Status:
        return self.account.outcome or ("running" if self.live.steps else "queued")

    @property
    def position(self) -> int | None:
        """The index of the step that is to run now, if any is."""
        if self.account.outcome or self.account.charge.status != "paid":
            return None
        return max(0, len(self.live.steps) - 1)

    def expired(self, now: float) -> bool:
        ended_at = self.account.ended_at
        return ended_at is not None and (not self.task or now >= ended_at + self.task.lifetime)

    @property
    def erase_at(self) -> float | None:
        """When nothing needs the caller's data any more. None while that is not yet known."""
        if self.account.ended_at is None or self.account.webhook == "owed":
            return None
        kept = REDELIVERY_SECONDS if self.account.webhook == "dead" else 0
        return self.account.ended_at + max(self.live.lifetime, kept)

    def settle_charge(self, settlement: Settlement, now: float) -> None:
        self.account.charge.resolve(settlement)
        if self.account.charge.status == "unpaid":
            reason = "The payment never settled, so nothing was charged and no agent was called."
            self.abort(StepFailure("unpaid", reason), now)

    def void(self, now: float) -> None:
        """Take back a claim whose payment was never sent on, or was refused."""
        if self.account.charge.status == "pending":
            self.settle_charge(Refused("void"), now)
            self.account.void = self.account.closed = True
            self.account.webhook = None

    def begin(self) -> None:
        if self.position == 0 and not self.live.steps:
            self.live.steps.append(Step())

    def authorize(self, index: int, transfer: Transfer, deadline: float) -> None:
        if self.position != index:
            return
        entry, step = self.account.steps[index], self.live.steps[index]
        if entry.payment:
            entry.payment.renew(transfer.amount, transfer.valid_before)
        else:
            entry.payment = transfer.model_copy()
        if deadline not in step.attempt_deadlines:
            step.attempt_deadlines.append(deadline)

    def note(self, index: int, settlement: Settlement, warnings: list[str], took_ms: int) -> None:
        """Keep what an attempt learnt, whether it went on to succeed or to fail."""
        if self.position != index:
            return
        entry = self.account.steps[index]
        entry.duration_ms = took_ms
        if entry.payment:
            entry.payment.resolve(settlement, final=False)
        self.live.warnings = list(dict.fromkeys(self.live.warnings + warnings))

    def complete(self, index: int, output: Blob, now: float) -> None:
        if self.position != index:
            return
        self.live.steps[index] = Step(status="completed", output=output)
        if index + 1 < len(self.account.steps):
            self.live.steps.append(Step())
        else:
            self._end("completed", now)

    def fail(self, index: int, failure: StepFailure, now: float) -> None:
        if self.position == index:
            self.abort(failure, now)

    def abort(self, failure: StepFailure, now: float) -> None:
        """End the task at whichever step it has reached."""
        if self.account.outcome:
            return
        index = len(self.live.outputs)
        self.live.steps[index:] = [Step(status="failed", error=one_line(str(failure)))]
        entry = self.account.steps[index]
        entry.failure, entry.duration_ms = failure.code, entry.duration_ms or 0
        self._end("partial" if index else "failed", now)

    def _end(self, outcome: Outcome, now: float) -> None:
        self.account.outcome, self.account.ended_at = outcome, now
        if self.live.callback:
            self.account.webhook = "owed"
