"""Ends and announces a task: as an execution's last state, or when an execution has died."""

from typing import Any

from pipeline_core.infra.settings import Settings
from pipeline_core.services.finish import finish
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
records = Records(settings.tasks_table, settings.ledger_table)


def handler(event: dict[str, Any], _context: object) -> None:
    # In a status event from Step Functions, the execution's name is the task's id.
    task_id = event["detail"]["name"] if "detail" in event else event["task_id"]
    finish(task_id, records, settings.event_bus)
