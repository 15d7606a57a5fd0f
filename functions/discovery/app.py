"""Quotes, the discovery documents, the console, and the answer to any route that doesn't exist."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from pipeline_core import __version__
from pipeline_core.api.discovery import identity
from pipeline_core.api.discovery.catalog import SEARCH_PARAMETERS, get_agents, list_agents
from pipeline_core.api.discovery.console import GetConsole
from pipeline_core.api.discovery.openapi import openapi_document, with_workflows
from pipeline_core.api.discovery.workflows import list_workflows
from pipeline_core.api.gateway import (
    PREFIX,
    Answer,
    Request,
    answer,
    preflight,
    read_body,
    unrouted,
)
from pipeline_core.api.quote import post_quote
from pipeline_core.api.router import Router
from pipeline_core.bootstrap import Parts
from pipeline_core.protocol.answers import ListedWorkflow

BRIEFLY_CACHED = {"Cache-Control": "public, max-age=30"}

parts = Parts()
settings, registry, quoter = parts.settings, parts.registry, parts.quoter
openapi = openapi_document(settings, registry)
documents = {
    f"{PREFIX}/agents": list_agents(registry, settings).wire(),
    "/health": {"status": "ok", "version": __version__},
    "/.well-known/agent-card.json": identity.agent_card(settings, registry),
    "/.well-known/agent-registration.json": identity.agent_registration(settings),
}
# These change as workflows are published.
listings: dict[str, Callable[[list[ListedWorkflow]], object]] = {
    f"{PREFIX}/workflows": lambda workflows: {"workflows": [one.wire() for one in workflows]},
    "/openapi.json": partial(with_workflows, openapi),
    "/.well-known/x402": partial(identity.x402_listing, settings),
}
console = GetConsole(Path(__file__).with_name("console"), settings.public_url, parts.blobs.link)


def quote(request: Request) -> Answer:
    return post_quote(read_body(request), quoter)


def agents(request: Request) -> Answer:
    if request.query.keys() & SEARCH_PARAMETERS:
        return get_agents(request.query, parts.search_agents, settings)
    return answer(200, documents[f"{PREFIX}/agents"], BRIEFLY_CACHED)


def everything_else(request: Request) -> Answer:
    method, path = request.method, request.path
    if method == "OPTIONS":
        return preflight()
    if method in ("GET", "HEAD") and path in documents:
        return answer(200, documents[path], BRIEFLY_CACHED)
    if method in ("GET", "HEAD") and path in listings:
        return answer(200, listings[path](list_workflows(quoter)), BRIEFLY_CACHED)
    if method in ("GET", "HEAD") and path in ("", "/") and settings.console:
        return console()
    return unrouted(path, openapi["paths"] | {"/entrypoints/{name}/invoke": ["post"]})


handler = Router({f"POST {PREFIX}/quote": quote, f"GET {PREFIX}/agents": agents}, everything_else)
