"""The stack's events, which start the webhook sender and the books."""

import json
from dataclasses import dataclass
from typing import Literal

from pipeline_core.domain.task import Task
from pipeline_core.infra import aws

EVENT_SOURCE = "distill.pipeline"
EventName = Literal["Task Finished", "Webhook Overdue", "Books Overdue"]


@dataclass(frozen=True)
class Events:
    bus: str

    def announce(self, name: EventName, task: Task) -> None:
        detail = {"task_id": task.id, "status": task.status, "webhook_owed": task.webhook == "owed"}
        answer = aws.events().put_events(
            Entries=[
                {
                    "EventBusName": self.bus,
                    "Source": EVENT_SOURCE,
                    "DetailType": name,
                    "Detail": json.dumps(detail),
                }
            ]
        )
        if answer.get("FailedEntryCount"):  # reported inside a 200
            code = answer["Entries"][0].get("ErrorCode")
            raise RuntimeError(f"EventBridge refused the event: {code}")
