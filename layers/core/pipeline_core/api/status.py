"""GET /entrypoints/pipeline/status/{task_id}"""

import re
import time

from pipeline_core.api.gateway import Answer, answer
from pipeline_core.infra.telemetry import log_as
from pipeline_core.protocol.errors import Rejection
from pipeline_core.services.read_status import Link, StatusReader
from pipeline_core.store.tasks import Records

_TASK_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
POLL_AGAIN = {"Retry-After": "1"}


def get_status(task_id: str, records: Records, statuses: StatusReader) -> Answer:
    task_id = task_id.strip().lower()
    record = records.load(task_id) if _TASK_ID.fullmatch(task_id) else None
    if record is None or record.expired(time.time()):
        raise Rejection(404, "task_not_found", "No task has this task_id, or it has expired.")
    log_as(record)
    headers = {} if record.account.outcome else POLL_AGAIN
    status = statuses.read(record)
    if isinstance(status, Link):
        summary = {
            "task_id": task_id,
            "status": record.status,
            "session_id": record.live.session_id,
        }
        return answer(303, summary, {**headers, "Location": status.url})
    return answer(200, status, headers)
