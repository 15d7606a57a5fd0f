"""Routing a whole pipeline on paper, so that one that can't work is refused before payment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from pipeline_core.domain.advance import Run
from pipeline_core.planning import inputs, messages
from pipeline_core.planning.registry import Agent, Input, Offered, Registry
from pipeline_core.planning.routing import Route, route_step
from pipeline_core.planning.scope import EarlierStep, Later, Scope
from pipeline_core.planning.script import Earlier, Script
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, bad_request, did_you_mean, quoted
from pipeline_core.protocol.request import InvokeRequest, StepRequest


@dataclass(frozen=True)
class PlannedStep:
    agent_id: str
    agent: Agent
    route: Route


@dataclass(frozen=True)
class ListScript(Script):
    wiring: Sequence[StepRequest]

    def opening_needs(self, index: int) -> list[int]:
        return []

    def opening(self, index: int, earlier: Earlier) -> Run:
        return Run()

    def route(self, index: int, item: int | None, agent_id: str, earlier: Earlier) -> Route:
        scope = reduce(Scope.after, earlier.values(), self.start)
        return route_step(self.wiring[index], self.agents[agent_id], scope)


def look_up(request: InvokeRequest, registry: Registry) -> list[Agent]:
    return [_look_up(step.agent, index, registry) for index, step in enumerate(request.pipeline)]


def plan(
    request: InvokeRequest, agents: Sequence[Agent], session_id: str, own_agent_id: str
) -> list[PlannedStep]:
    scope = Scope(request.payload, session_id, own_agent_id)
    steps = []
    for index, (step, agent) in enumerate(zip(request.pipeline, agents, strict=True)):
        try:
            _check_wiring(step, request.pipeline[:index], scope)
            route = route_step(step, agent, scope)
            messages.encode(agent, route.known, scope)
        except StepFailure as failure:
            message = f"pipeline[{index}] ({step.agent}): {failure}."
            raise bad_request(failure.code, message) from None
        route.warnings += [f"pipeline[{index}] {text}" for text in _strangers(step, agent)]
        route.doubts += [f"pipeline[{index}] {text}" for text in _doubts(step, agent, route, scope)]
        steps.append(PlannedStep(step.agent, agent, route))
        scope = scope.after(EarlierStep(step.agent, agent, None, route.fields))
    if request.session_id is None and "session_id" in request.payload.fields:
        steps[0].route.warnings.append("payload.session_id is ignored. Set it beside payload.")
    return steps


def _look_up(agent_id: str, index: int, registry: Registry) -> Agent:
    if agent_id in registry:
        return registry[agent_id]
    if isinstance(registry, Offered) and agent_id in registry.withheld:
        problem = f"{quoted(agent_id)}, which {registry.withheld[agent_id]}."
    else:
        problem = f"an unknown agent, {quoted(agent_id)}.{did_you_mean(agent_id, registry)}"
    choices = f"Use one of: {', '.join(registry)}."
    raise bad_request(
        "unknown_agent",
        f"pipeline[{index}] names {problem} "
        + (choices if registry else "The operator has enabled no agents on this network."),
    )


def _check_wiring(step: StepRequest, before: Sequence[StepRequest], scope: Scope) -> None:
    if "session_id" in step.literals.keys() | step.pointers.keys():
        raise StepFailure("invalid_wiring", "session_id can't be wired; set it at the top level")
    withheld = _withheld_pointers(before, scope)
    for name, pointer in step.pointers.items():
        path, wiring = rawjson.tokens(pointer), f"{quoted(name)} is wired from {quoted(pointer)}"
        if path[0] == "steps" and int(path[1]) >= len(before):
            raise StepFailure("invalid_wiring", f"{wiring}, but only earlier steps have an output")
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


def _strangers(step: StepRequest, agent: Agent) -> Iterator[str]:
    strangers = [name for name in (*step.literals, *step.pointers) if name not in agent.inputs]
    if agent.inputs and strangers:
        hint = did_you_mean(strangers[0], agent.inputs)
        yield f"sends {quoted(strangers[0])}, which {step.agent} does not list as an input.{hint}"


def _doubts(step: StepRequest, agent: Agent, route: Route, scope: Scope) -> Iterator[str]:
    """What may be a mistake, but can't be shown to be one before the task runs."""
    for pointer in step.pointers.values():
        match rawjson.tokens(pointer):
            case ["steps", index, "output", name, *_]:
                source = scope.earlier[int(index)]
                if (outputs := source.agent.outputs) is not None and name not in outputs:
                    hint = did_you_mean(name, outputs)
                    yield f"reads {quoted(name)}, not a known field of {source.agent_id}.{hint}"
                    break
    for name, spec in agent.inputs.items():
        if isinstance(value := route.fields.get(name), Later) and (lack := _lack(value, spec)):
            yield f"will fail unless an earlier step gives {quoted(name)}: {lack}."


def _lack(value: Later, spec: Input) -> str | None:
    """What is wrong with an input, if the earlier steps turn out not to supply it."""
    if value.original and value.original.kind != "null":
        try:
            inputs.fit(value.original, spec)
        except inputs.Unfit as unfit:
            return f"yours {unfit}"
    return "none is known to" if value.doubtful and spec.required else None
