"""Calls' results: a row each in the tasks table, written once. The first to be stored stands."""

import uuid
from collections.abc import Iterable

from pipeline_core.infra import items
from pipeline_core.infra.items import FORMAT, Conflict, Items
from pipeline_core.infra.part import part
from pipeline_core.runs.model.call import Result
from pipeline_core.runs.model.task import Task

# The sweep erases a task's rows. This is for one that a late attempt stores after that.
_BACKSTOP_SECONDS = 14 * 24 * 3600


@part
class Results:
    items: Items
    tasks_table: str

    def read(self, task: Task, keys: Iterable[str]) -> dict[str, Result]:
        """Those that exist. They never change, so the task remembers them."""
        keys = list(keys)
        self._fetch((task, key) for key in keys)
        return {key: task.results[key] for key in keys if key in task.results}

    def read_all(self, tasks: Iterable[Task]) -> None:
        """Many tasks' results together, which is much quicker than each task's in turn."""
        self._fetch((t, key) for t in tasks for key, call in t.run.calls.items() if call.has_result)

    def _fetch(self, wanted: Iterable[tuple[Task, str]]) -> None:
        unread = {row_key(t.id, key): (t, key) for t, key in wanted if key not in t.results}
        for row, item in self.items.get({self.tasks_table: list(unread)}).items():
            task, key = unread[row]
            task.results[key] = Result.model_validate_json(item["document"])

    def write(self, task: Task, key: str, result: Result) -> Result:
        """Returns the result that stands, which is a rival attempt's if that came first."""
        row = {
            "pk": row_key(task.id, key),
            "format": FORMAT,
            "writer": uuid.uuid4().hex,
            "document": result.document(),
            "ttl": int(self.items.clock.now()) + _BACKSTOP_SECONDS,
        }
        try:
            self.items.write([items.put(self.tasks_table, row, writer=[str(row["writer"])])])
        except Conflict:
            return self.read(task, [key])[key]
        return task.results.setdefault(key, result)


def row_key(task_id: str, key: str) -> str:
    return f"{task_id}#{key}"
