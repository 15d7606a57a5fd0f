"""The text side of a plan: whether each step runs, on which items, and what each call is sent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline_core.language.plan import Step, ancestors_of
from pipeline_core.language.registry import Registry
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import EarlierStep, Scope
from pipeline_core.protocol.rawjson import Json

# The steps that one waits for, directly or not, by index. One that failed or was skipped is absent.
Earlier = Mapping[int, EarlierStep]


@dataclass(frozen=True)
class Script(ABC):
    """The same methods run on paper before payment, and for real afterwards.

    On paper some outputs are unknown, and what depends on them is None or `Later`. The methods that
    read outputs raise `StepFailure`.
    """

    steps: list[Step]
    agents: Registry
    start: Scope  # the payload and the ids, before any step has run

    @abstractmethod
    def place(self, index: int) -> str:
        """How a message names this step."""

    @abstractmethod
    def wording(self, index: int) -> bytes:
        """Equal for two steps that make the same inputs out of the same outputs."""

    def runs(self, index: int, earlier: Earlier) -> bool | None:
        return True

    def items(self, index: int, earlier: Earlier) -> list[Json] | None:
        return None

    def reads(self, index: int, agent_id: str) -> list[int]:
        """The earlier steps whose outputs `route` needs, for a call to this agent."""
        return ancestors_of(self.steps, index)

    def reads_payload(self, index: int, agent_id: str) -> bool:
        return True

    @abstractmethod
    def route(self, index: int, item: Json | None, agent_id: str, earlier: Earlier) -> Route:
        """`item` is one of `items`. It is None without for_each, or if they are unknown."""

    def seen_as(self, index: int, agent_id: str, output: Json | None) -> EarlierStep:
        return EarlierStep(agent_id, self.agents[agent_id], output)
