"""What every HTTP function shares: a request as the gateway gives it, and the answers to it."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline_core.infra.telemetry import logger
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
    "Allow",
    "Date",  # a page signs by our clock if its own is wrong
)
_ALWAYS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": ",".join(EXPOSED_HEADERS),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Request:
    event: Mapping[str, Any]  # an HTTP API's, in payload format 2.0

    @property
    def method(self) -> str:
        return str(self.event["requestContext"]["http"]["method"])

    @property
    def path(self) -> str:
        stage = f"/{self.event['requestContext'].get('stage', '$default')}/"
        path = str(self.event["rawPath"])
        return path[len(stage) - 1 :] if path.startswith(stage) else path

    @property
    def headers(self) -> dict[str, str]:
        return {name.lower(): value for name, value in (self.event.get("headers") or {}).items()}

    @property
    def query(self) -> dict[str, str]:
        return self.event.get("queryStringParameters") or {}


@dataclass(frozen=True)
class Answer:
    status_code: int
    headers: Mapping[str, str]
    body: str = ""


def answer(status: int, body: object, headers: Mapping[str, str] | None = None) -> Answer:
    text = rawjson.dump(body).decode()
    return Answer(status, {"Content-Type": "application/json", **_ALWAYS, **(headers or {})}, text)


def bodiless(status: int, headers: Mapping[str, str] | None = None) -> Answer:
    return Answer(status, {**_ALWAYS, **(headers or {})})


def preflight() -> Answer:
    headers = {
        "Access-Control-Allow-Methods": "GET,POST,OPTIONS",
        "Access-Control-Allow-Headers": ",".join(ALLOWED_HEADERS),
    }
    return bodiless(204, headers)


def parts_of(path: str, template: str) -> tuple[str, ...] | None:
    """What stands for each {part} of the template, or None if the path is another's."""
    match = re.fullmatch("([^/]+)".join(map(re.escape, re.split(r"{\w+}", template))), path)
    return match.groups() if match else None


def unrouted(path: str, routes: Mapping[str, Iterable[str]]) -> Answer:
    """`routes` is path template → methods, as in OpenAPI."""
    for template, methods in routes.items():
        if parts_of(path, template) is not None:
            allow = ", ".join(methods).upper()
            message = f"This route takes {allow}."
            return rejected(Rejection(405, "method_not_allowed", message, headers={"Allow": allow}))
    message = "There is no such route. /openapi.json lists them all."
    return rejected(Rejection(404, "not_found", message))


def read_body(request: Request) -> bytes:
    """The request's body as UTF-8, whatever its Content-Type says that it is."""
    text, encoded = request.event.get("body") or "", request.event.get("isBase64Encoded")
    body = base64.b64decode(text) if encoded else text.encode(errors="surrogatepass")
    if len(body) > limits.REQUEST_BYTES:
        limit = limits.describe(limits.REQUEST_BYTES)
        message = f"The request body is {len(body):,} bytes, and the limit is {limit}."
        raise Rejection(413, "request_too_large", message)
    if not encoded:  # the gateway has decoded it already
        _check_escaped(body)
        return body
    _, charset = read_content_type(request.headers.get("content-type", ""))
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


def rejected(rejection: Rejection) -> Answer:
    logger.info("Request turned down", status=rejection.status, code=rejection.code)
    return answer(rejection.status, rejection.body, rejection.headers)
