"""GET /entrypoints/pipeline/agents: the deployed agents, or a search of the whole catalog."""

import hashlib
import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from pipeline_core.api.gateway import Answer, answer
from pipeline_core.infra.settings import Settings
from pipeline_core.language.entries import Agent, Input
from pipeline_core.language.registry import Registry
from pipeline_core.protocol import answers
from pipeline_core.protocol.errors import bad_request, quoted

PAGE, LONGEST_PAGE = 20, 100
SEARCH_PARAMETERS = {"q", "max_price", "limit", "cursor"}

Search = Callable[[str, int | None, int, int], Registry]  # text, max_price, start, count


def list_agents(registry: Registry, settings: Settings, **paging: str | None) -> answers.Catalog:
    return answers.Catalog(
        agents=[_listed_agent(agent_id, agent) for agent_id, agent in registry.items()],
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
        open_sellers=settings.open_sellers,
        **paging,
    )


def get_agents(query: Mapping[str, str], search: Search, settings: Settings) -> Answer:
    text = query.get("q", "")
    max_price = _whole(query, "max_price", "of base units, such as 10000 for 0.01 USDC")
    limit = _whole(query, "limit", f"from 1 to {LONGEST_PAGE}", range(1, LONGEST_PAGE + 1)) or PAGE
    # A cursor is a place in one search's results, and means nothing in another's.
    mark = hashlib.sha256(ascii((text.strip(), max_price)).encode()).hexdigest()[:8]
    start = _start(query.get("cursor", "").strip(), mark)
    found = search(text, max_price, start, limit + 1)
    cursor = f"{start + limit}-{mark}" if len(found) > limit else None
    page = list_agents(dict(islice(found.items(), limit)), settings, next_cursor=cursor)
    return answer(200, page.wire())


def _whole(
    query: Mapping[str, str], name: str, meaning: str, allowed: range | None = None
) -> int | None:
    if not (text := query.get(name, "").strip()):
        return None
    if re.fullmatch(r"[0-9]{1,78}", text) and (allowed is None or int(text) in allowed):
        return int(text)
    message = f"{name} is {quoted(text)}, and must be a whole number {meaning}."
    raise bad_request("invalid_request", message)


def _start(cursor: str, mark: str) -> int:
    if not cursor:
        return 0
    if place := re.fullmatch(rf"([0-9]{{1,9}})-{mark}", cursor):
        return int(place[1])
    message = "cursor must be the next_cursor of a search with the same q and max_price."
    raise bad_request("invalid_cursor", message)


def _listed_agent(agent_id: str, agent: Agent) -> answers.ListedAgent:
    """The URL is left out: an operator's may carry a token."""
    known: dict[str, Any] = {"outputs": agent.outputs, "example": agent.example}
    return answers.ListedAgent(
        id=agent_id,
        description=agent.description,
        price=agent.max_price,
        inputs={name: _listed(spec) for name, spec in agent.inputs.items()},
        **{name: value for name, value in known.items() if value is not None},
    )


def _listed(spec: Input) -> answers.AgentInput:
    public = spec.model_dump(include={*answers.AgentInput.model_fields}, exclude_none=True)
    # Base units travel as a string, and that is the type that callers' programs know.
    return answers.AgentInput(**public | ({"type": "string"} if spec.type == "base_units" else {}))
