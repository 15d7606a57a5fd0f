"""GET /entrypoints/pipeline/agents"""

from pipeline_core.infra.settings import Settings
from pipeline_core.planning.entries import Input
from pipeline_core.planning.registry import Registry
from pipeline_core.protocol import answers


def list_agents(registry: Registry, settings: Settings) -> answers.Catalog:
    """URLs are left out: an operator's may carry a token."""
    agents = [
        answers.ListedAgent(
            id=agent_id,
            description=agent.description,
            price=agent.max_price,
            inputs={name: _listed(spec) for name, spec in agent.inputs.items()},
        )
        for agent_id, agent in registry.items()
    ]
    return answers.Catalog(
        agents=agents,
        network=settings.network.id,
        asset=settings.network.usdc,
        price=settings.price,
        pricing_mode=settings.pricing_mode,
        max_steps=settings.max_steps,
        max_task_cost=settings.max_task_cost,
        workflow_fee=settings.workflow_fee,
        call_fee=settings.call_fee,
        max_workflow_cost=settings.max_workflow_cost,
        max_keep_seconds=settings.max_keep_seconds,
    )


def _listed(spec: Input) -> answers.AgentInput:
    public = spec.model_dump(include={*answers.AgentInput.model_fields}, exclude_none=True)
    # Base units travel as a string, and that is the type that callers' programs know.
    return answers.AgentInput(**public | ({"type": "string"} if spec.type == "base_units" else {}))
