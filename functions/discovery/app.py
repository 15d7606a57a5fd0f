"""The free routes that need no storage, and the answer to any route that doesn't exist."""

from pipeline_core import __version__
from pipeline_core.api import identity
from pipeline_core.api.catalog import list_agents
from pipeline_core.api.gateway import PREFIX, Answer, Api, answer, preflight, read_body, unrouted
from pipeline_core.api.openapi import openapi_document
from pipeline_core.infra.guard import Guard
from pipeline_core.infra.settings import Settings
from pipeline_core.planning.registry import load_registry
from pipeline_core.protocol.request import parse_request
from pipeline_core.services.quote import Quoter

settings = Settings.from_environment()
registry = load_registry(settings.network_id)
guard = Guard.from_parameters(settings.egress_private_hosts, settings.egress_aliases)
quoter = Quoter(settings, registry, guard)
openapi = openapi_document(settings, registry)
documents = {
    f"{PREFIX}/agents": list_agents(registry, settings),
    "/health": {"status": "ok", "version": __version__},
    "/openapi.json": openapi,
    "/.well-known/x402": identity.x402_listing(settings),
    "/.well-known/agent-card.json": identity.agent_card(settings, registry),
    "/.well-known/agent-registration.json": identity.agent_registration(settings),
}
api = Api()
handler = api.handle


@api.post(f"{PREFIX}/quote")
def quote() -> Answer:
    request = parse_request(read_body(api.current_event))
    return answer(200, quoter.quote(request).describe(settings))


@api.not_found
def everything_else(_: Exception) -> Answer:
    method, path = api.current_event.http_method, api.current_event.path
    if method == "OPTIONS":
        return preflight()
    if method in ("GET", "HEAD") and path in documents:
        return answer(200, documents[path], {"Cache-Control": "public, max-age=30"})
    return unrouted(path, openapi["paths"])
