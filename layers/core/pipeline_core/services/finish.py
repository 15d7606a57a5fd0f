"""The end of every execution, however it got there: make sure the task has ended, and say so."""

import time

from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.runtime.executions import announce
from pipeline_core.store.tasks import Records


def finish(task_id: str, records: Records, event_bus: str) -> None:
    record = records.require(task_id)
    log_as(record)
    faulted = record.account.outcome is None
    fault = StepFailure("internal_error", "Pipeline hit an internal error before this step ended")
    record = records.update(record, lambda draft: draft.abort(fault, time.time()))
    announce(event_bus, "Task Finished", record)

    account = record.account
    took_ms = round(((account.ended_at or 0) - account.created_at) * 1000)
    chain = " > ".join(step.agent for step in account.steps)
    logger.info("Task finished", outcome=account.outcome, chain=chain, ms=took_ms, faulted=faulted)
    measure(
        TasksCompleted=int(account.outcome == "completed"),
        TasksPartial=int(account.outcome == "partial"),
        TasksFailed=int(account.outcome == "failed"),
        TaskDuration=took_ms,
        ExecutionFaults=int(faulted),
    )
