"""What every HTTP function shares: routing, CORS, reading a body, and turning errors to answers."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent
from aws_lambda_powertools.utilities.typing import LambdaContext

from pipeline_core.infra.telemetry import log_only, logger
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.charsets import as_utf8, read_content_type
from pipeline_core.protocol.errors import Rejection, bad_request, quoted

PREFIX = "/entrypoints/pipeline"

# The template gives the gateway the same lists, for the answers that it makes itself.
ALLOWED_HEADERS = (
    "Content-Type",
    "PAYMENT-SIGNATURE",
    "X-PAYMENT",
    "Idempotency-Key",
    "Prefer",
    "MCP-Protocol-Version",
    "Mcp-Method",
    "Mcp-Name",
    "Access-Control-Expose-Headers",  # @x402/fetch sends this as a request header
)
EXPOSED_HEADERS = (
    "PAYMENT-REQUIRED",
    "PAYMENT-RESPONSE",
    "Retry-After",
    "Location",
    "Preference-Applied",
    "Idempotent-Replayed",
)
_ALWAYS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": ",".join(EXPOSED_HEADERS),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

Answer = Response[str]


class Api(APIGatewayHttpResolver):
    def __init__(self) -> None:
        super().__init__()
        self.exception_handler(Rejection)(_rejected)
        self.exception_handler(Exception)(_faulted)
        self.not_found(lambda _: unrouted("", {}))

    def handle(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        log_only(request_id=event.get("requestContext", {}).get("requestId"))
        return self.resolve(event, context)


def answer(status: int, body: object, headers: Mapping[str, str] | None = None) -> Answer:
    text = rawjson.dump(body).decode()
    return Response(status, "application/json", text, {**_ALWAYS, **(headers or {})})


def bodiless(status: int, headers: Mapping[str, str] | None = None) -> Answer:
    return Response(status, None, "", {**_ALWAYS, **(headers or {})})


def preflight() -> Answer:
    headers = {
        "Access-Control-Allow-Methods": "GET,POST,OPTIONS",
        "Access-Control-Allow-Headers": ",".join(ALLOWED_HEADERS),
    }
    return bodiless(204, headers)


def unrouted(path: str, routes: Mapping[str, Iterable[str]]) -> Answer:
    """`routes` is path template → methods, as in OpenAPI."""
    for template, methods in routes.items():
        if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path):
            allow = ", ".join(methods).upper()
            message = f"This route takes {allow}."
            return _rejected(
                Rejection(405, "method_not_allowed", message, headers={"Allow": allow})
            )
    message = "There is no such route. /openapi.json lists them all."
    return _rejected(Rejection(404, "not_found", message))


def read_body(event: BaseProxyEvent) -> bytes:
    """The request's body as UTF-8, whatever its Content-Type says that it is."""
    text = event.body or ""
    body = (
        base64.b64decode(text) if event.is_base64_encoded else text.encode(errors="surrogatepass")
    )
    if len(body) > limits.REQUEST_BYTES:
        limit = limits.describe(limits.REQUEST_BYTES)
        message = f"The request body is {len(body):,} bytes, and the limit is {limit}."
        raise Rejection(413, "request_too_large", message)
    if not event.is_base64_encoded:  # the gateway has decoded it already
        _check_escaped(body)
        return body
    _, charset = read_content_type(event.headers.get("content-type", ""))
    if (recoded := as_utf8(body, charset)) is not None:
        return recoded
    message = f"The request body is not valid text in {quoted(charset)}. Send it as UTF-8."
    raise bad_request("invalid_json", message)


def _check_escaped(body: bytes) -> None:
    """On AWS a larger one never arrives, so no emulator may seem to take it."""
    if (size := limits.escaped_size(body)) > limits.INLINE_RESPONSE_BYTES:
        message = (
            f"The request body is {size:,} bytes once its quotes and backslashes are escaped, and "
            f"the limit is {limits.describe(limits.INLINE_RESPONSE_BYTES)}. Send it again with "
            "Content-Type: application/octet-stream, which is not escaped."
        )
        raise Rejection(413, "request_too_large", message)


def _rejected(rejection: Rejection) -> Answer:
    logger.info("Request turned down", status=rejection.status, code=rejection.code)
    return answer(rejection.status, rejection.body, rejection.headers)


def _faulted(error: Exception) -> Answer:
    logger.exception("Request failed", exc_info=error)
    message = "Something went wrong on our side. Sending the very same request again is safe."
    return answer(503, {"error": message, "code": "internal_error"}, {"Retry-After": "1"})
