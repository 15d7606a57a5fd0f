"""The agents that were published to a running stack: one item each, so a sale reads only its own.

The table is the truth. The search file is made from it.
"""

import re
from collections.abc import Collection, Mapping

from pipeline_core.infra.part import part
from pipeline_core.planning.entries import Agent
from pipeline_core.store.items import Items

# A page of search results must fit in Lambda's response.
ENTRY_BYTES = 32 * 1024


def as_text(agent: Agent) -> str:
    return agent.model_dump_json(exclude_defaults=True)


def from_text(entry: str) -> Agent:
    """A later release may have stored fields that this one has no use for."""
    return Agent.model_validate_json(entry, extra="ignore")


@part
class Published:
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
