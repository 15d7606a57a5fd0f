"""The /.well-known documents. They name only what is served: HTTP and MCP with x402, and no A2A."""

from collections.abc import Iterable
from typing import Any

from pipeline_core import __version__
from pipeline_core.api.discovery.bazaar import DESCRIPTION, resource
from pipeline_core.infra.settings import Settings
from pipeline_core.language.registry import Registry
from pipeline_core.protocol.answers import ListedWorkflow

_ICON = (
    "data:image/svg+xml,%3Csvg%20xmlns='http://www.w3.org/2000/svg'%20viewBox='0%200%208%208'%3E"
    "%3Cpath%20d='M1%202l2%202-2%202m3-4l2%202-2%202'%20fill='none'%20stroke='%230052ff'/%3E"
    "%3C/svg%3E"
)


def x402_listing(settings: Settings, workflows: Iterable[ListedWorkflow]) -> dict[str, Any]:
    return {"version": 1, "resources": [resource(settings).url, *(one.url for one in workflows)]}


def agent_card(settings: Settings, registry: Registry) -> dict[str, Any]:
    """An A2A 1.0 card. Its one binding is a custom URI, which A2A clients know to pass over."""
    openapi = f"{settings.public_url}/openapi.json"
    chain = {
        "id": "pipeline",
        "name": "Chain agents",
        "description": f"Runs any of these in any order: {', '.join(registry) or 'none yet'}.",
        "tags": ["x402", "orchestration", *registry],
    }
    return {
        "name": "Pipeline",
        "description": f"{DESCRIPTION} It is called as its OpenAPI document describes.",
        "version": __version__,
        "documentationUrl": openapi,
        "supportedInterfaces": [
            {"url": resource(settings).url, "protocolBinding": openapi, "protocolVersion": "1.0"}
        ],
        "capabilities": {"streaming": False, "pushNotifications": False},
        "defaultInputModes": ["application/json"],
        "defaultOutputModes": ["application/json"],
        "skills": [chain],
    }


def agent_registration(settings: Settings) -> dict[str, Any]:
    network = settings.network
    return {
        "type": "https://eips.ethereum.org/EIPS/eip-8004#registration-v1",
        "name": "Pipeline",
        "description": DESCRIPTION,
        "image": _ICON,
        "services": [
            {"name": "x402", "endpoint": resource(settings).url, "version": "2"},
            {
                "name": "OpenAPI",
                "endpoint": f"{settings.public_url}/openapi.json",
                "version": "3.1",
            },
            {"name": "MCP", "endpoint": f"{settings.public_url}/mcp", "version": "2026-07-28"},
        ],
        "x402Support": True,
        "active": True,
        "registrations": [
            {
                "agentId": int(settings.agent_id),
                "agentRegistry": f"{network.id}:{network.identity_registry}",
            }
        ],
    }
