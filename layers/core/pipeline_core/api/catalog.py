"""GET /entrypoints/pipeline/agents"""

from typing import Any

from pipeline_core.infra.settings import Settings
from pipeline_core.planning.registry import Registry

_PUBLIC = {"type", "required", "description", "minimum", "maximum", "enum"}


def list_agents(registry: Registry, settings: Settings) -> dict[str, Any]:
    """URLs are left out: an operator's may carry a token."""
    return {
        "agents": [
            {
                "id": agent_id,
                "description": agent.description,
                "price": agent.max_price,
                "inputs": {
                    name: spec.model_dump(include=_PUBLIC, exclude_none=True)
                    for name, spec in agent.inputs.items()
                },
            }
            for agent_id, agent in registry.items()
        ],
        "network": settings.network.id,
        "asset": settings.network.usdc,
        "price": settings.price,
        "pricing_mode": settings.pricing_mode,
        "max_steps": settings.max_steps,
        "max_task_cost": settings.max_task_cost,
    }
