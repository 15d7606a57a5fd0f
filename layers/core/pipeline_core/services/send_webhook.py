"""Sending a finished task to its callback URL, at least once."""

import json
import time
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from pipeline_core.domain.plan import Callback
from pipeline_core.domain.task import Record
from pipeline_core.infra import aws
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import HttpFailure
from pipeline_core.infra.settings import Settings
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.protocol.webhooks import distill_signature, standard_signature
from pipeline_core.services.read_status import StatusReader
from pipeline_core.services.report import timestamp
from pipeline_core.store.items import FORMAT
from pipeline_core.store.tasks import Records

ATTEMPT_SECONDS = 10
PAUSES = (0, 1, 2)  # before each attempt


@dataclass(frozen=True)
class WebhookSender:
    settings: Settings
    records: Records
    statuses: StatusReader
    egress: Egress

    def deliver(self, task_id: str) -> None:
        record = self.records.require(task_id)
        log_as(record)
        if record.account.webhook != "owed" or not (callback := record.live.callback):
            return
        problem = self._send(record, callback)
        if problem:
            letter = {
                "format": FORMAT,
                "task_id": task_id,
                "status": record.status,
                "host": urlsplit(callback.url).hostname,  # the rest of a URL may be a secret
                "error": problem,
                "failed_at": timestamp(time.time()),
            }
            queue = self.settings.dead_letter_queue_url
            aws.sqs().send_message(QueueUrl=queue, MessageBody=json.dumps(letter))
        self._mark(record, "dead" if problem else "delivered")
        measure(WebhooksDelivered=int(not problem), WebhooksDeadLettered=int(bool(problem)))

    def redeliver(self, task_id: str) -> str | None:
        """The operator's resend. Returns what went wrong, if anything did."""
        record = self.records.load(task_id)
        if not (record and record.task and record.task.callback and record.account.webhook):
            return "there is no finished task with a callback under this id, or its data is erased"
        log_as(record)
        if not (problem := self._send(record, record.task.callback)):
            self._mark(record, "delivered")
            measure(WebhooksDelivered=1)
        return problem

    def _send(self, record: Record, callback: Callback) -> str | None:
        body = self.statuses.render(record)
        secret = callback.secret or aws.secret(self.settings.webhook_secret_arn)
        problem = None
        for attempt, pause in enumerate(PAUSES, start=1):
            time.sleep(pause)
            problem = self._attempt(callback.url, _headers(record, secret, body), body)
            logger.info("Webhook attempt", attempt=attempt, problem=problem)
            if problem is None:
                break
        return problem

    def _attempt(self, url: str, headers: dict[str, str], body: bytes) -> str | None:
        deadline = time.time() + ATTEMPT_SECONDS
        try:
            reply = self.egress.send(
                "POST", url, headers=headers, body=body, deadline=deadline, max_bytes=0
            )
        except Forbidden as forbidden:
            return f"the URL {forbidden}"
        except HttpFailure as failure:
            return str(failure)
        return None if reply.ok else f"HTTP {reply.status}"

    def _mark(self, record: Record, state: Literal["delivered", "dead"]) -> None:
        def mark(draft: Record) -> None:
            if draft.account.webhook != "delivered":
                draft.account.webhook = state

        self.records.update(record, mark)


def _headers(record: Record, secret: str, body: bytes) -> dict[str, str]:
    now, message_id = time.time(), f"msg_{record.task_id}"
    return {
        "Content-Type": "application/json",
        "X-Distill-Event": f"pipeline.{record.status}",
        "X-Distill-Task-Id": record.task_id,
        "X-Distill-Timestamp": timestamp(now),
        "X-Distill-Signature": distill_signature(secret, body),
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": standard_signature(secret, message_id, int(now), body),
    }
