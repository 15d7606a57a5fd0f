"""What a task has learnt of a seller from its own calls, so that it learns that only once."""

from collections.abc import Iterable
from dataclasses import dataclass

from pipeline_core.infra.stored import Stored
from pipeline_core.language.plan import Plan
from pipeline_core.protocol import limits
from pipeline_core.runs.model.call import Call

_MOST_PAUSES = 8
_PAUSES_BEFORE_A_FALLBACK = 3
_LONGEST_GUESS = 60
_LONGEST_HEARD = 7 * 24 * 3600
_DOWN_SECONDS = 60
_FAILURES_WITH_RETRIES = 3
_SILENCES = ("agent_unreachable", "agent_timeout", "answer_lost")


class Pause(Stored):
    """A seller has asked us to wait, `count` times since it last answered."""

    until: float = 0
    since: float = 0
    count: int = 0

    def extend(self, seconds: float, now: float) -> None:
        """Calls that were in flight together count once. With no time named, each pause doubles."""
        if now >= self.until:
            self.since, self.count = self.since if self.count else now, self.count + 1
        guess = min(2 ** (self.count - 1), _LONGEST_GUESS)
        self.until = max(self.until, now + (min(seconds, _LONGEST_HEARD) if seconds > 0 else guess))

    def is_worth_waiting(self, now: float, fall_back_after: float | None) -> bool:
        """`fall_back_after` is the agent's timeout, if the step has another agent to try."""
        if fall_back_after is not None:
            return self.count < _PAUSES_BEFORE_A_FALLBACK and self.until - now < fall_back_after
        return self.count <= _MOST_PAUSES and self.until - self.since <= limits.PAUSE_SECONDS


@dataclass(frozen=True)
class Outage:
    """The calls that a seller has failed to answer, of those begun since it last answered one."""

    failures: list[Call]
    plan: Plan

    @classmethod
    def before(cls, call: Call, plan: Plan, calls: Iterable[Call]) -> "Outage":
        """One that had a fallback gave up early, which proves nothing to one that has none.

        Nor does one that its own step's bounds cut short, to another step.
        """
        ended = [c for c in calls if c.agent == call.agent and c.ended_at and not c.cut_short]
        answered_at = max(
            (c.ended_at or 0 for c in ended if c.sent and not _proof(c, plan)), default=0
        )
        return cls(
            [
                other
                for other in ended
                if _proof(other, plan) and (other.started_at or 0) >= answered_at
                if call.has_fallback(plan) or not other.has_fallback(plan)
                if other.step == call.step or not plan.steps[other.step].is_bounded
            ],
            plan,
        )

    @property
    def allows_retries(self) -> bool:
        return len(self.failures) < _FAILURES_WITH_RETRIES

    def is_down(self, now: float) -> bool:
        recent = [c for c in self.failures if now - (c.ended_at or 0) < _DOWN_SECONDS]
        return any(len(self.failures) >= _proof(call, self.plan) for call in recent)


def _proof(call: Call, plan: Plan) -> int:
    """How many calls in a row must fail like this one for their seller to be down, if any can.

    A 5xx is often the fault of one input, and finding that out again is quick and costs no payment.
    """
    if call.failure in _SILENCES:
        return 5 if call.sent or plan.steps[call.step].is_bounded else 1
    return 20 if (call.failure or "").startswith("http_5") else 0
