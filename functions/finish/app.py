"""Ends and announces a task: as an execution's last state, or when an execution has died."""

from typing import Any

from pipeline_core.bootstrap import Parts
from pipeline_core.runs.strands import key_in, read_execution_name

finish = Parts(patience=10).finish


def handler(event: dict[str, Any], _context: object) -> None:
    if "detail" in event:  # a status event from Step Functions
        finish(*read_execution_name(event["detail"]["name"]))
    else:  # after a fault, the state is still that of the call which raised
        finish(event["task_id"], key=key_in(event) if "index" in event else None)
