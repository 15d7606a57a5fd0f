"""GET /entrypoints/pipeline/status/{task_id}"""

import re
from collections.abc import Mapping

from pipeline_core.api.gateway import Answer, answer
from pipeline_core.services.read_status import Link, StatusReader
from pipeline_core.services.report import summary

POLL_AGAIN = {"Retry-After": "1"}
LONGEST_WAIT = 20
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})', re.IGNORECASE)


def get_status(task_id: str, statuses: StatusReader) -> Answer:
    task = statuses.find(task_id)
    headers = {} if task.account.outcome else POLL_AGAIN
    status = statuses.read(task)
    if isinstance(status, Link):
        return answer(303, summary(task).wire(), {**headers, "Location": status.url})
    return answer(200, status, headers)


def preferred_wait(headers: Mapping[str, str]) -> int:
    wait = _WAIT.search(headers.get("prefer", ""))
    return min(int(wait[1]), LONGEST_WAIT) if wait else 0
