"""Sends a finished task to its callback URL: on an event, or again at the operator's request."""

from typing import Any

from pipeline_core.bootstrap import Parts

sender = Parts().send_webhook


def handler(event: dict[str, Any], _context: object) -> dict[str, str | None] | None:
    if "redeliver" in event:
        return {"error": sender.redeliver(event["redeliver"])}
    sender.deliver(event["detail"]["task_id"])
    return None
