"""What remains to be done for an ended task's data: its webhook, and then its erasure.

Both are attributes beside the plan, and the tasks table's index lists them by when they are due.
"""

from dataclasses import replace
from typing import Literal

from pipeline_core.infra.items import Item, Items, sharded
from pipeline_core.infra.part import part
from pipeline_core.runs.model.call import job_key, opening_key
from pipeline_core.runs.model.task import Delivery, Task
from pipeline_core.runs.store.results import row_key

# The sweep erases on time, objects first. The TTL is its backstop, and must not get ahead of it.
_TTL_GRACE_SECONDS = 2 * 24 * 3600


@part
class FollowUps:
    items: Items
    tasks_table: str

    def enter(self, task: Task, webhook_due: float) -> None:
        """Put an ended task in the index, unless it is there already."""
        self._set(task, _next_up(task, webhook_due), "attribute_not_exists(#queue)")

    def note(self, task: Task, delivery: Delivery, webhook_due: float = 0) -> None:
        """Record how the webhook has fared. Nothing undoes a delivery, or revives a dead letter."""
        attributes = _next_up(replace(task, delivery=delivery), webhook_due) | {
            "webhook_attempts": delivery.attempts,
            "webhook_reminders": delivery.reminders,
            "webhook_at": delivery.changed_at,
            "webhook_next": delivery.next_at,
            **({"webhook": delivery.fate} if delivery.fate else {}),
        }
        unsettled = "attribute_not_exists(webhook)"
        self._set(task, attributes, None if delivery.fate == "delivered" else unsettled)

    def postpone_erasure(self, task: Task, until: float) -> None:
        self._set(task, erasure(task, until), None)

    def due(self, queue: Literal["webhook", "erase"], shard: int, now: float) -> list[str]:
        return [item["pk"] for item in self.items.due(self.tasks_table, sharded(queue, shard), now)]

    def erase(self, task: Task) -> None:
        """The plan goes last, as it is what reminds us of the rest."""
        plan = task.plan
        openings = [
            opening_key(i) for i, step in enumerate(plan.steps) if step.opens_on is not None
        ]
        openings += [opening_key(len(plan.steps))] if task.run.stop and plan.output else []
        calls = task.run.calls
        jobs = [job_key(key) for key, call in calls.items() if call.polled or call.cut_short]
        rows = [row_key(task.id, key) for key in (*calls, *jobs, *openings, *plan.reusable)]
        self.items.delete(self.tasks_table, rows)
        self.items.delete(self.tasks_table, [task.id])

    def _set(self, task: Task, attributes: Item, condition: str | None) -> None:
        self.items.update(
            self.tasks_table,
            task.id,
            "SET " + ", ".join(f"#{name} = :{name}" for name in attributes),
            " AND ".join(filter(None, ["attribute_exists(pk)", condition])),
            {f"#{name}": name for name in attributes},
            {f":{name}": value for name, value in attributes.items()},
        )


def _next_up(task: Task, webhook_due: float) -> Item:
    if task.erase_at is None:
        return {"queue": sharded("webhook", task.hold.shard), "due_at": int(webhook_due)}
    return erasure(task, task.erase_at)


def erasure(task: Task, at: float) -> Item:
    due_at = int(at) + 1
    return {
        "queue": sharded("erase", task.hold.shard),
        "due_at": due_at,
        "ttl": due_at + _TTL_GRACE_SECONDS,
    }
