"""GET /entrypoints/pipeline/status/{task_id}, and what shapes any answer that is a status."""

import re
from collections.abc import Mapping, Set
from typing import NamedTuple, Self

from pipeline_core.api.gateway import Answer, answer
from pipeline_core.protocol.errors import bad_request, did_you_mean, quoted
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.status.reader import Link, StatusReader
from pipeline_core.runs.status.report import ALL_FIELDS, summary

POLL_AGAIN = {"Retry-After": "1"}
LONGEST_WAIT = 20
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})', re.IGNORECASE)


class StatusOptions(NamedTuple):
    """How long a caller will wait for a task to end, and how much of its status they want."""

    wait: int
    fields: Set[str]

    @classmethod
    def read(cls, headers: Mapping[str, str], query: Mapping[str, str]) -> Self:
        fields = query.get("fields", "").lower().replace(",", " ").split()
        for name in fields:
            if name not in ALL_FIELDS:
                hint = did_you_mean(name, ALL_FIELDS) or f" Use any of: {', '.join(ALL_FIELDS)}."
                message = f"fields has {quoted(name)}, which is not a field of a status.{hint}"
                raise bad_request("unknown_field", message)
        wait = _WAIT.search(headers.get("prefer", ""))
        return cls(min(int(wait[1]), LONGEST_WAIT) if wait else 0, {*fields} or ALL_FIELDS)

    @property
    def applied(self) -> dict[str, str]:
        return {"Preference-Applied": f"wait={self.wait}"} if self.wait else {}


def answer_status(task: Task, options: StatusOptions, statuses: StatusReader) -> Answer:
    task = statuses.wait_for_end(task, statuses.clock.now() + options.wait)
    headers = options.applied | ({} if task.run.outcome else POLL_AGAIN)
    status = statuses.read(task, options.fields)
    if isinstance(status, Link):
        return answer(303, summary(task).wire(), {**headers, "Location": status.url})
    return answer(200, status, headers)
