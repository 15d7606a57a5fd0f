"""The two ways that work is handed on: a state machine execution, and an event. Ids only."""

import json
from contextlib import suppress
from typing import Any, Literal

from pipeline_core.domain.task import Record
from pipeline_core.infra import aws

EVENT_SOURCE = "distill.pipeline"
EventName = Literal["Task Finished", "Webhook Overdue", "Books Overdue"]


def next_state(record: Record) -> dict[str, Any]:
    """What the state machine is to do next. Each of its functions returns this."""
    if record.account.outcome:
        return {"task_id": record.task_id, "next": "finish"}
    if record.position is None:
        return {"task_id": record.task_id, "next": "confirm"}
    return {"task_id": record.task_id, "next": "step", "index": record.position}


def start_execution(state_machine_arn: str, record: Record) -> None:
    """The execution is named after the task, so starting it again starts nothing."""
    client = aws.stepfunctions()
    with suppress(client.exceptions.ExecutionAlreadyExists):
        client.start_execution(
            stateMachineArn=state_machine_arn,
            name=record.task_id,
            input=json.dumps(next_state(record)),
        )


def execution_state(state_machine_arn: str, task_id: str) -> Literal["missing", "running", "over"]:
    client = aws.stepfunctions()
    arn = f"{state_machine_arn.replace(':stateMachine:', ':execution:')}:{task_id}"
    try:
        status = client.describe_execution(executionArn=arn)["status"]
    except client.exceptions.ExecutionDoesNotExist:
        return "missing"
    return "running" if status == "RUNNING" else "over"


def announce(event_bus: str, name: EventName, record: Record) -> None:
    detail = {
        "task_id": record.task_id,
        "status": record.status,
        "webhook_owed": record.account.webhook == "owed",
    }
    answer = aws.events().put_events(
        Entries=[
            {
                "EventBusName": event_bus,
                "Source": EVENT_SOURCE,
                "DetailType": name,
                "Detail": json.dumps(detail),
            }
        ]
    )
    if answer.get("FailedEntryCount"):  # reported inside a 200
        raise RuntimeError(
            f"EventBridge refused the event: {answer['Entries'][0].get('ErrorCode')}"
        )
