"""The stack's events, which start the webhook sender, the books and each shard's sweep."""

import json
from collections.abc import Mapping
from typing import Literal

from pipeline_core.infra import aws
from pipeline_core.infra.part import part
from pipeline_core.runs.model.task import Task

EVENT_SOURCE = "distill.pipeline"
EventName = Literal["Task Finished", "Webhook Overdue", "Books Overdue"]


@part
class Events:
    bus: str

    def announce(self, name: EventName, task: Task) -> None:
        detail = {"task_id": task.id, "status": task.status, "webhook_owed": task.webhook == "owed"}
        self._put(name, detail)

    def ask_to_pay(self, debt: str) -> None:
        self._put("Debt Due", {"debt": debt})

    def ask_for_sweep(self, shard: int) -> None:
        self._put("Sweep Due", {"shard": shard})

    def _put(self, name: str, detail: Mapping[str, object]) -> None:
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
