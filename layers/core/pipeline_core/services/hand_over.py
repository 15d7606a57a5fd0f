"""Once calls are ready: take one on this strand, and start a strand for each other one."""

from pipeline_core.domain.call import FIRST_STRAND
from pipeline_core.domain.task import Task
from pipeline_core.infra.telemetry import logger
from pipeline_core.infra.threads import side_by_side
from pipeline_core.runtime.executions import Executions, State, done_state, next_state


def hand_over(task: Task, executions: Executions, after: str | None = None) -> State:
    """`after` is the call that ended. This reads only the account, so a retry can repeat it."""
    start_strands(task, executions, strands_after(task, after))
    ended = task.account.calls.get(after or "")
    if ended and ended.wakes_at:  # it was ended by a stop, whose own strand ends the task
        return done_state(task)
    return next_state(task, ended.strand if ended else FIRST_STRAND)


def strands_after(task: Task, after: str | None) -> list[str]:
    calls = task.account.in_flight
    return [call.strand for call in calls if call.after == after and call.strand == call.key]


def start_strands(task: Task, executions: Executions, strands: list[str]) -> None:
    def start(strand: str) -> None:
        try:
            executions.start(task, strand)
        except Exception:  # noqa: BLE001 - the strands that did start must not fail with it
            logger.exception("Could not start an execution; the sweep will")

    side_by_side(start, strands)
