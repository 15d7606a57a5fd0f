"""The agents that were published to a running stack: one item each, so a sale reads only its own.

The table is the truth. The search file is made from it.
"""

import re
from collections.abc import Collection, Mapping

from pipeline_core.infra.items import Items
from pipeline_core.infra.part import part
from pipeline_core.language.entries import Agent
from pipeline_core.language.registry import Registry, deployed_ids, offered
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.request import InvokeRequest

# A page of search results must fit in Lambda's response.
ENTRY_BYTES = 32 * 1024


def as_text(agent: Agent) -> str:
    return agent.model_dump_json(exclude_defaults=True)


def from_text(entry: str) -> Agent:
    """A later release may have stored fields that this one has no use for."""
    return Agent.model_validate_json(entry, extra="ignore")


@part
class CatalogTable:
    items: Items
    table: str

    def find(self, ids: Collection[str]) -> dict[str, Agent]:
        if not self.table:  # `sam local invoke` with no stack
            return {}
        keys = [agent_id for agent_id in ids if re.fullmatch(r"[a-z0-9_-]+", agent_id)]
        found = self.items.get({self.table: keys})
        return {agent_id: from_text(item["entry"]) for agent_id, item in found.items()}

    def texts(self) -> dict[str, str]:
        return {item["pk"]: item["entry"] for item in self.items.scan(self.table)}

    def put(self, texts: Mapping[str, str]) -> None:
        rows = [{"pk": agent_id, "entry": text} for agent_id, text in texts.items()]
        self.items.put_all(self.table, rows)

    def remove(self, ids: Collection[str]) -> None:
        self.items.delete(self.table, list(ids))


@part
class FindAgents:
    deployed: Registry
    published: CatalogTable
    network_id: str

    def __call__(self, request: InvokeRequest) -> Registry:
        others = _ids_in(request) - deployed_ids(self.deployed)
        if len(others) > limits.CALLS:  # or a free request could make us read thousands of items
            message = f"workflow names {len(others)} agents, and the limit is {limits.CALLS} calls."
            raise bad_request("too_many_calls", message)
        if not others:
            return self.deployed
        return offered(self.published.find(others), self.network_id, beside=self.deployed)


def _ids_in(request: InvokeRequest) -> set[str]:
    if request.workflow is None:
        return {step.agent for step in request.pipeline}
    choices = (choice.agent for step in request.workflow.steps for choice in step.choices)
    return {choice for choice in choices if isinstance(choice, str)}
