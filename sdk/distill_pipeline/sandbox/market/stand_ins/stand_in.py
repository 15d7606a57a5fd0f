"""What the agents share: a paywall, then validation, then an answer in the Distill envelope."""

import time
import uuid
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, ClassVar
from wsgiref.types import WSGIApplication

from flask import request
from pydantic import BaseModel, ConfigDict, ValidationError

from ..paywall import payee_of, paywalled
from ..server import json_app

Json = dict[str, Any]


class Input(BaseModel):
    """An agent's payload. Nothing is coerced, and null is not a way to omit a field."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class Failure(Exception):
    """Answered as a 200 whose envelope has the status "error", and therefore charged."""


class Crash(Exception):
    """Answered as a 500, which is not charged."""


class StandIn(ABC):
    id: ClassVar[str]
    path: ClassVar[str]
    price: ClassVar[int]

    def __init__(self, facilitator_url: str, delay: float) -> None:
        self.payee = payee_of(self.id)
        self._delay = delay
        app = json_app(__name__)
        app.add_url_rule(self.path, view_func=self._invoke, methods=["POST"])
        self.app: WSGIApplication = paywalled(
            app,
            f"POST {self.path}",
            price=self.price,
            pay_to=self.payee,
            facilitator_url=facilitator_url,
        )

    @abstractmethod
    def work(self, payload: object) -> Json:
        """The agent's output. A `ValidationError` becomes a 400, which is not charged."""

    def wrap(self, envelope: Json) -> Json:
        # The agents' framework says "succeeded" even around an error.
        return {"run_id": str(uuid.uuid4()), "status": "succeeded", "output": envelope}

    def _invoke(self) -> tuple[Json, int]:
        body = request.get_json(force=True, silent=True)
        envelope = body if isinstance(body, dict) and "payload" in body else {"payload": body}
        try:
            status, output = "ok", self.work(envelope["payload"])
        except Failure as failure:
            status, output = "error", {"error": str(failure)}
        except Crash as crash:
            return {"error": {"code": "internal_error", "message": str(crash)}}, 500
        except ValidationError as invalid:
            issues = [
                {"code": issue["type"], "path": ["payload", *issue["loc"]], "message": issue["msg"]}
                for issue in invalid.errors()
            ]
            return {"error": {"code": "invalid_input", "issues": issues}}, 400
        time.sleep(self._delay)
        reply = {
            "distill_version": "1.0",
            "agent_id": envelope.get("agent_id"),
            "session_id": envelope.get("session_id") or str(uuid.uuid4()),
            "status": status,
            "output": output,
            "processed_at": now(),
        }
        return self.wrap(reply), 200


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def js_number(value: object) -> float:
    """A number as the agents' JavaScript prints it, with no ".0". Anything else counts as 0."""
    try:
        number = float(value) if isinstance(value, str | int | float) else 0.0
    except (ValueError, OverflowError):
        return 0
    if not abs(number) < 1e100:  # also NaN; keeps sums finite
        return 0
    return int(number) if number.is_integer() else number
