"""Running a script on paper, with made-up outputs for some of its steps or for none."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipeline_core.language.plan import Step, ancestors_of
from pipeline_core.language.routing import messages
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import EarlierStep
from pipeline_core.language.script import Earlier, Script
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.rawjson import Json


@dataclass
class Trial:
    """What one step would do."""

    runs: bool | None = None  # None: that depends on an output which is unknown
    items: int | None = None
    routes: list[Route] = field(default_factory=list)  # of its calls that would be sent
    inputs: list[dict[str, Json] | None] = field(default_factory=list)  # None for one that fails
    failure: StepFailure | None = None  # its first
    unknown: list[str] = field(default_factory=list)  # steps whose outputs would decide its input
    output: Json | None = None
    stopped_by: str | None = None  # a step that it waits for, whose failure would end the task


def try_out(script: Script, mocks: Mapping[str, Json]) -> list[Trial]:
    """A mock that is null stands for a failure. After 8 MB of inputs, no more calls are tried."""
    seen: dict[int, EarlierStep] = {}
    fatal: dict[int, str] = {}
    # A list has one call to a step, so all of them can be tried.
    trials, room = [], sys.maxsize if script.is_list else limits.AGENT_BODY_BYTES
    for index, step in enumerate(script.steps):
        ancestors, fans_out = ancestors_of(script.steps, index), step.max_items is not None
        earlier = {i: seen[i] for i in ancestors if i in seen}
        trials.append(trial := Trial())
        trial.stopped_by = next((fatal[i] for i in ancestors if i in fatal), None)
        if trial.stopped_by:
            continue
        try:
            trial.runs = script.runs(index, earlier)
            if trial.runs is False:
                continue
            items = script.items(index, earlier)
            trial.items = None if items is None else len(items)
            for item in [None] if items is None else items:
                room -= _try_call(script, index, item, earlier, trial, room)
        except StepFailure as failure:
            trial.failure = failure
        if not _is_certain(trial, fans_out):
            trial.unknown = [script.steps[i].id for i, s in earlier.items() if s.output is None]
        if (mock := mocks.get(step.id)) == b"null" and not step.optional:
            fatal[index] = step.id
        elif (output := mock and _as_output(mock, step, trial)) != b"null":
            trial.output = output
            sent = trial.routes[0].fields if trial.routes else {}
            seen[index] = replace(
                script.seen_as(index, step.choices[0].agent, trial.output), sent=sent
            )
    return trials


def _try_call(
    script: Script, index: int, item: Json | None, earlier: Earlier, trial: Trial, room: int
) -> int:
    """Every agent that might be tried must be able to take it. Returns the bytes that it routed."""
    choices, routes, inputs, size = script.steps[index].choices, [], [], 0
    for choice in choices:
        if size >= room:
            break
        try:
            routes.append(route := script.route(index, item, choice.agent, earlier))
            inputs.append(known := route.known)
            size += sum(map(len, known)) + sum(map(len, known.values()))
            messages.encode(script.agents[choice.agent], known, script.start)
        except StepFailure as failure:
            which = "" if item is None else f"for item {len(trial.inputs)}, "
            which += f"for {choice.label}, " if choices[1:] else ""
            trial.failure = trial.failure or StepFailure(failure.code, f"{which}{failure}")
            trial.inputs.append(None)
            return size
    trial.routes += routes[:1]
    trial.inputs += inputs[:1]
    return size


def _is_certain(trial: Trial, fans_out: bool) -> bool:
    if trial.runs is None or (fans_out and trial.items is None):
        return False
    return not any(r.passes_through or len(r.known) < len(r.fields) for r in trial.routes)


def _as_output(mock: Json, step: Step, trial: Trial) -> Json:
    """Under for_each, a mock that is not an array is what each call gives."""
    if step.max_items is None or (mock == b"null" and trial.items is None):
        return mock
    if mock.kind == "array":
        outputs = mock
    elif len(mock) * len(trial.inputs) > limits.AGENT_BODY_BYTES:
        outputs = rawjson.dump([mock])
    else:
        outputs = rawjson.dump([None if sent is None else mock for sent in trial.inputs])
    all_failed = outputs != b"[]" and all(one == b"null" for one in rawjson.children(outputs))
    return Json(b"null") if all_failed and step.optional else outputs
