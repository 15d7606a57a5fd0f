"""The text side of a plan: how each step opens, and what each of its calls is sent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline_core.domain.advance import Run, Skip
from pipeline_core.domain.plan import Step
from pipeline_core.planning.registry import Registry
from pipeline_core.planning.routing import Route
from pipeline_core.planning.scope import EarlierStep, Scope

# The steps that one waits for, directly or not, and that have completed. By index.
Earlier = Mapping[int, EarlierStep]


@dataclass(frozen=True)
class Script(ABC):
    """The same methods run on paper before payment, and for real afterwards."""

    steps: list[Step]
    agents: Registry
    start: Scope  # the payload and the ids, before any step has run

    @abstractmethod
    def opening_needs(self, index: int) -> list[int]:
        """The steps whose outputs `opening` reads."""

    @abstractmethod
    def opening(self, index: int, earlier: Earlier) -> Run | Skip:
        """Raises `StepFailure`."""

    @abstractmethod
    def route(self, index: int, item: int | None, agent_id: str, earlier: Earlier) -> Route:
        """Raises `StepFailure`."""
