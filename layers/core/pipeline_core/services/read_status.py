"""Reading a task's status, at a cost that doesn't grow with how often a large one is polled."""

import hashlib
import json
import time
from dataclasses import dataclass, field

from pipeline_core.domain.task import Record
from pipeline_core.protocol import limits
from pipeline_core.protocol.rawjson import Json
from pipeline_core.services.report import render_status
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.tasks import Records

_REMEMBERED = 8
_WAIT_POLL_SECONDS = (0.025, 0.25)


@dataclass(frozen=True)
class Link:
    """Where to download a status that is too large for a Lambda response."""

    url: str


@dataclass(frozen=True)
class StatusReader:
    blobs: Blobs
    _recent: dict[str, Json | None] = field(default_factory=dict)  # None: it is in S3

    def render(self, record: Record) -> Json:
        return render_status(record, [self.blobs.get(blob) for blob in record.live.outputs])

    def inline(self, record: Record) -> Json | None:
        """The status, if it fits in a response."""
        if sum(blob.size for blob in record.live.outputs) > limits.INLINE_RESPONSE_BYTES:
            return None
        status = self.render(record)
        return status if _fits(status) else None

    def read(self, record: Record) -> Json | Link:
        outputs = record.live.outputs
        if not any(blob.key for blob in outputs):
            return self.render(record)
        # Outputs never change, so everything around them tells one version from the next.
        outline = render_status(record, [Json(b"null")] * len(outputs))
        key = f"{record.task_id}/status/{hashlib.sha256(outline).hexdigest()}.json"
        if key not in self._recent:
            if len(self._recent) >= _REMEMBERED:
                del self._recent[next(iter(self._recent))]
            self._recent[key] = self._build(record, key)
        return self._recent[key] or Link(self.blobs.link(key))

    def _build(self, record: Record, key: str) -> Json | None:
        if self.blobs.exists(key):
            return None
        status = self.render(record)
        if _fits(status):
            return status
        self.blobs.upload(key, status)
        return None


def wait_for_end(record: Record, records: Records, until: float) -> Record:
    """Look often while a task is young, and less often as it ages."""
    shortest, longest = _WAIT_POLL_SECONDS
    while record.account.outcome is None and (left := until - time.time()) > 0:
        age = time.time() - record.account.created_at
        time.sleep(min(max(shortest, age / 50), longest, left))
        record = records.require(record.task_id)
    return record


def _fits(status: Json) -> bool:
    """Lambda counts the body as an escaped JSON string, which is up to three times as long."""
    limit = limits.INLINE_RESPONSE_BYTES
    return len(status) <= limit and len(json.dumps(status.decode())) <= limit
