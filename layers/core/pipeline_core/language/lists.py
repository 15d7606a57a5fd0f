"""A list of agents: its steps, and its routing on paper, so that a mistake costs nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from pipeline_core.language.plan import Choice, in_a_line
from pipeline_core.language.registry import Registry, look_up
from pipeline_core.language.routing import messages
from pipeline_core.language.routing.quote_warnings import add_quote_warnings
from pipeline_core.language.routing.routes import Route, route_step
from pipeline_core.language.routing.scope import EarlierStep, Scope
from pipeline_core.language.script import Earlier, Script
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, bad_request, quoted
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import StepRequest

_WILDCARD = re.compile(r"\*|.*\[\*?\]")


@dataclass(frozen=True)
class ListScript(Script):
    wiring: Sequence[StepRequest]

    def place(self, index: int) -> str:
        return f"pipeline[{index}] ({self.wiring[index].agent})"

    def wording(self, index: int) -> bytes:
        step = self.wiring[index]
        return rawjson.canonical(rawjson.dump([step.literals, step.pointers]))

    def route(self, index: int, item: Json | None, agent_id: str, earlier: Earlier) -> Route:
        scope = reduce(Scope.after, earlier.values(), self.start)
        return route_step(self.wiring[index], self.agents[agent_id], scope)


def compile_list(wiring: Sequence[StepRequest], registry: Registry, start: Scope) -> ListScript:
    agents = {s.agent: look_up(s.agent, f"pipeline[{i}]", registry) for i, s in enumerate(wiring)}
    choices = [Choice(agent=step.agent, ceiling=agents[step.agent].max_price) for step in wiring]
    return ListScript(in_a_line(choices), agents, start, wiring)


def check_list(script: ListScript) -> list[Route]:
    """Each step's route, as far as it is known. Raises `Rejection` if a step is sure to fail."""
    scope, routes = script.start, []
    for index, step in enumerate(script.wiring):
        agent = script.agents[step.agent]
        try:
            _check_wiring(step, script.wiring[:index], scope)
            route = route_step(step, agent, scope)
            messages.encode(agent, route.known, scope)
        except StepFailure as failure:
            raise bad_request(failure.code, f"{script.place(index)}: {failure}.") from None
        sent, read = [*step.literals, *step.pointers], _fields_read(step, scope)
        add_quote_warnings(route, f"pipeline[{index}]", step.agent, agent, sent, read)
        routes.append(route)
        scope = scope.after(EarlierStep(step.agent, agent, None, route.fields))
    return routes


def _check_wiring(step: StepRequest, before: Sequence[StepRequest], scope: Scope) -> None:
    if "session_id" in step.literals.keys() | step.pointers.keys():
        raise StepFailure("invalid_wiring", "session_id can't be wired; set it at the top level")
    withheld = _withheld_pointers(before, scope)
    for name, pointer in step.pointers.items():
        path, wiring = rawjson.tokens(pointer), f"{quoted(name)} is wired from {quoted(pointer)}"
        if path[0] == "steps" and int(path[1]) >= len(before):
            raise StepFailure("invalid_wiring", f"{wiring}, but only earlier steps have an output")
        found = scope.find(pointer)
        if any(map(_WILDCARD.fullmatch, path)) and not (found and isinstance(found.value, Json)):
            remedy = 'To use every item, send a "workflow", which has templates and for_each'
            raise StepFailure(
                "invalid_wiring", f"{wiring}, but a pointer has no wildcard. {remedy}"
            )
        for raw, hint in withheld:
            if path[: len(raw)] == raw or (path[0] == "payload" and raw[: len(path)] == path):
                raise StepFailure("invalid_wiring", f"{wiring}, which reaches {hint}")


def _withheld_pointers(before: Sequence[StepRequest], scope: Scope) -> list[tuple[list[str], str]]:
    """Every place that may hold the raw form of a field that an earlier step replaces."""
    withheld = []
    for index, step in enumerate(scope.earlier):
        for name, replacement in step.agent.replaces.items():
            hint = f"the raw {name} after {step.agent_id}; use /steps/{index}/output{replacement}"
            places = [["payload", name], *(["steps", str(i), "output", name] for i in range(index))]
            if name in before[index].pointers:
                places.append(rawjson.tokens(before[index].pointers[name]))
            withheld += [(place, hint) for place in places]
    return withheld


def _fields_read(step: StepRequest, scope: Scope) -> Iterator[tuple[EarlierStep, str]]:
    for pointer in step.pointers.values():
        match rawjson.tokens(pointer):
            case ["steps", index, "output", name, *_]:
                yield scope.earlier[int(index)], name
