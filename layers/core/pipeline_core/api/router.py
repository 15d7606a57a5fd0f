"""From a gateway's event to the route's function, and from whatever that raises to an answer.

Powertools' resolver would do, but importing it is a tenth of a cold start.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pipeline_core.api.gateway import Answer, Request, answer, parts_of, rejected, unrouted
from pipeline_core.infra.telemetry import log_only, logger
from pipeline_core.protocol.errors import Rejection


@dataclass(frozen=True)
class Router:
    """A route is written as in the template, and its function is given each {part} in turn."""

    routes: Mapping[str, Callable[..., Answer]]
    otherwise: Callable[[Request], Answer] = lambda _: unrouted("", {})

    def __call__(self, event: dict[str, Any], _context: object) -> dict[str, Any]:
        log_only(request_id=event.get("requestContext", {}).get("requestId"))
        try:
            reply = self._dispatch(Request(event))
        except Rejection as rejection:
            reply = rejected(rejection)
        except Exception:  # noqa: BLE001 - the caller must hear that a retry is safe
            logger.exception("Request failed")
            message = (
                "Something went wrong on our side. Sending the very same request again is safe."
            )
            reply = answer(503, {"error": message, "code": "internal_error"}, {"Retry-After": "1"})
        return {"statusCode": reply.status_code, "headers": reply.headers, "body": reply.body}

    def _dispatch(self, request: Request) -> Answer:
        for route, serve in self.routes.items():
            if (parts := parts_of(f"{request.method} {request.path}", route)) is not None:
                return serve(request, *map(unquote, parts))
        return self.otherwise(request)
