"""Fetching an input from a URL in an earlier step's output, as Refine's rows are after Shield."""

from urllib.parse import unquote

import httpx

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import BadBody, HttpFailure
from pipeline_core.planning.entries import Agent
from pipeline_core.planning.routing import Route
from pipeline_core.planning.scope import Found
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.rawjson import Json

DOWNLOAD_SECONDS = 20
_REDIRECTS = 3


def download_inputs(route: Route, agent: Agent, egress: Egress, clock: Clock) -> None:
    deadline = clock.now() + DOWNLOAD_SECONDS
    for name, source in route.downloads.items():
        url = (rawjson.text_of(source) if isinstance(source, Json) else None) or ""
        if "[REDACTED]" in unquote(url):
            route.warnings.append(
                f'Part of the URL that "{name}" is fetched from was redacted, so it may not lead '
                f"to the data that you meant. Send payload.{name} to be sure."
            )
        try:
            document = rawjson.parse(_download(url.strip(), egress, deadline))
        except (Forbidden, HttpFailure, rawjson.InvalidJson) as error:
            subject = "the URL " if isinstance(error, Forbidden) else ""
            subject = "the answer " if isinstance(error, BadBody | rawjson.InvalidJson) else subject
            message = f'Could not fetch "{name}": {subject}{error}'
            raise StepFailure("fetch_failed", message) from None
        route.put(name, Found(document, route.origins[name]), agent.inputs[name])


def _download(url: str, egress: Egress, deadline: float) -> bytes:
    for _ in range(_REDIRECTS + 1):  # each hop goes through the guard
        reply = egress.send("GET", url, deadline=deadline, max_bytes=limits.FETCHED_BYTES)
        if reply.ok:
            return reply.body
        if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
            raise HttpFailure(f"HTTP {reply.status}")
        try:
            url = str(httpx.URL(url).join(reply.headers["location"]))
        except (httpx.InvalidURL, ValueError):
            raise Forbidden("redirects to one that is not valid") from None
    raise HttpFailure(f"more than {_REDIRECTS} redirects")
