"""Sends a finished task to its callback URL: on an event, or again at the operator's request."""

from typing import Any

from pipeline_core.infra.egress import Egress
from pipeline_core.infra.settings import Settings
from pipeline_core.services.read_status import StatusReader
from pipeline_core.services.send_webhook import WebhookSender
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
sender = WebhookSender(
    settings,
    Records(settings.tasks_table, settings.ledger_table),
    StatusReader(Blobs(settings.bucket)),
    Egress.from_settings(settings),
)


def handler(event: dict[str, Any], _context: object) -> dict[str, str | None] | None:
    if "redeliver" in event:
        return {"error": sender.redeliver(event["redeliver"])}
    sender.deliver(event["detail"]["task_id"])
    return None
