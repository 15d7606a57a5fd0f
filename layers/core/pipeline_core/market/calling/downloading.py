"""Fetching an input from a URL in an earlier step's output, as Refine's rows are after Shield."""

from functools import partial
from urllib.parse import unquote

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import BadBody, HttpFailure
from pipeline_core.infra.redirects import follow
from pipeline_core.language.entries import Agent
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import Found
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.rawjson import Json

DOWNLOAD_SECONDS = 20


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
    get = partial(egress.send, "GET", deadline=deadline, max_bytes=limits.FETCHED_BYTES)
    if not (reply := follow(get, url)[1]).ok:
        raise HttpFailure(f"HTTP {reply.status}")
    return reply.body
