"""A list of agents is short for a workflow with `route: true`, whose steps run in a line."""

import re
from collections.abc import Sequence

from pipeline_core.language.plan import step_ids
from pipeline_core.language.routing.scope import Found, Later, Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, quoted
from pipeline_core.protocol.request import Wiring
from pipeline_core.protocol.workflow import Workflow, WorkflowStep

_WILDCARD = re.compile(r"\*|.*\[\*?\]")


class ListStep(WorkflowStep):
    """Its `input` is taken literally, and it has pointers in place of templates."""

    position: int
    pointers: dict[str, str]

    @property
    def name(self) -> str:
        """Pointers go by position. Only a quote or a status shows its id."""
        return str(self.position)


def as_workflow(wiring: Wiring) -> Workflow:
    if isinstance(wiring, Workflow):
        return wiring
    ids = step_ids(step.agent for step in wiring)
    steps: list[WorkflowStep] = [
        ListStep.model_construct(
            id=ids[position],
            agent=[step.agent],
            input=rawjson.dump(step.literals) if step.is_wired else None,
            route=True,
            position=position,
            pointers=step.pointers,
        )
        for position, step in enumerate(wiring)
    ]
    return Workflow.model_construct(route=True, steps=steps)


def as_path(pointer: str) -> tuple[str, ...]:
    """As a template would have it: the payload or a step's name, and then the fields."""
    root, *path = rawjson.tokens(pointer)
    return (root, *path) if root == "payload" else (path[0], *path[2:])


def check_pointers(step: ListStep, roots: Sequence[str]) -> None:
    if "session_id" in step.pointers or (step.input and "session_id" in step.input.fields):
        raise StepFailure("invalid_wiring", "session_id can't be wired; set it at the top level")
    for name, pointer in step.pointers.items():
        if as_path(pointer)[0] not in roots:
            raise miswired(name, pointer, "but only earlier steps have an output")


def follow(name: str, pointer: str, scope: Scope) -> Found:
    found = scope.find(pointer)
    unseen = found is None or isinstance(found.value, Later)
    if unseen and any(map(_WILDCARD.fullmatch, as_path(pointer))):
        remedy = 'To use every item, send a "workflow", which has templates and for_each'
        raise miswired(name, pointer, f"but a pointer has no wildcard. {remedy}")
    if found is None:
        raise miswired(name, pointer, "where there is nothing", "pointer_not_found")
    return found


def miswired(name: str, pointer: str, problem: str, code: str = "invalid_wiring") -> StepFailure:
    return StepFailure(code, f"{quoted(name)} is wired from {quoted(pointer)}, {problem}")
