"""Running a script on paper, with made-up outputs for some of its steps or for none."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from pipeline_core.language.plan import ancestors_of
from pipeline_core.language.routing import messages
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import EarlierStep
from pipeline_core.language.script import Earlier, Script
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.rawjson import Json

_NULL = Json(b"null")
_MOST_ANSWERS = 10 * limits.CALLS  # that are read of one mock, which no real step can give


@dataclass
class Trial:
    """What one step would do."""

    runs: bool | None = None  # None: that depends on an output which is unknown
    items: int | None = None
    skipped: list[int] = field(default_factory=list)  # of its items
    routes: list[Route] = field(default_factory=list)  # of its calls that would be sent
    inputs: list[dict[str, Json] | None] = field(default_factory=list)  # None for one not sent
    # What its other choices would be sent, by choice and then by item.
    fallbacks: dict[int, dict[int, dict[str, Json]]] = field(default_factory=dict)
    failure: StepFailure | None = None  # its first
    unknown: list[str] = field(default_factory=list)  # steps whose outputs would decide its input
    output: Json | None = None
    reshaped: bool = False
    lost: bool = False  # by its mock, it or one of its items would give no output
    stopped_by: str | None = None  # a step that it waits for, whose failure would end the task


def try_out(script: Script, mocks: Mapping[str, Json]) -> list[Trial]:
    """A mock is an answer, or null for a failure. After 8 MB of inputs, no more calls are tried."""
    seen: dict[int, EarlierStep] = {}
    fatal: dict[int, str] = {}
    # A list has one call to a step, so all of them can be tried.
    trials, room = [], sys.maxsize if script.is_list else limits.AGENT_BODY_BYTES
    for index, step in enumerate(script.steps):
        ancestors, fans_out = ancestors_of(script.steps, index), step.max_items is not None
        earlier = {i: seen[i] for i in ancestors if i in seen}
        trials.append(
            trial := Trial(reshaped=any(c.output for c in script.compiled(index).choices))
        )
        trial.stopped_by = next((fatal[i] for i in ancestors if i in fatal), None)
        if trial.stopped_by:
            continue
        items = None
        try:
            trial.runs = script.runs(index, earlier)
            if trial.runs is False:
                continue
            items = script.items(index, earlier)
            trial.items = None if items is None else len(items)
            trial.skipped = script.skips(index, items or [], earlier)
            for number, item in enumerate([None] if items is None else items):
                if number in trial.skipped:
                    trial.inputs.append(None)
                else:
                    room -= _try_call(script, index, item, earlier, trial, room)
        except StepFailure as failure:
            trial.failure = failure
        if not _is_certain(trial, fans_out):
            trial.unknown = [script.steps[i].id for i, s in earlier.items() if s.output is None]
        mock = mocks.get(step.id)
        output = mock and _Mocking(script, index, earlier, trial).output(mock, items)
        if trial.lost and not (step.optional or (output and output.kind == "array")):
            fatal[index] = step.id
        elif output != b"null":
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
    for number, choice in enumerate(choices):
        if size >= room:
            break
        try:
            routes.append(route := script.route(index, item, number, earlier))
            inputs.append(known := route.known)
            size += sum(map(len, known)) + sum(map(len, known.values()))
            messages.encode(script.agents[choice.agent], known, script.start)
        except StepFailure as failure:
            which = "" if item is None else f"for item {len(trial.inputs)}, "
            which += f"for {choice.label}, " if choices[1:] else ""
            trial.failure = trial.failure or StepFailure(failure.code, f"{which}{failure}")
            trial.inputs.append(None)
            return size
    for number, known in enumerate(inputs[1:], start=1):
        trial.fallbacks.setdefault(number, {})[len(trial.inputs)] = known
    trial.routes += routes[:1]
    trial.inputs += inputs[:1]
    return size


def _is_certain(trial: Trial, fans_out: bool) -> bool:
    if trial.runs is None or (fans_out and trial.items is None):
        return False
    return not any(r.passes_through or len(r.known) < len(r.fields) for r in trial.routes)


@dataclass(frozen=True)
class _Mocking:
    """What a step would make of its mock, if each of its agents in turn gave that answer."""

    script: Script
    index: int
    earlier: Earlier
    trial: Trial

    def output(self, mock: Json, items: list[Json] | None) -> Json | None:
        """Under for_each, a mock that is not an array is what each call gives. None is unknown."""
        step, trial = self.script.steps[self.index], self.trial
        if step.max_items is None or (mock == _NULL and items is None):
            return self._of_a_call(mock, None)
        if mock.kind == "array":
            answers = list(islice(rawjson.children(mock), _MOST_ANSWERS))
        elif len(mock) * len(trial.inputs) > limits.AGENT_BODY_BYTES:
            answers = [mock]
        else:
            answers = [_NULL if sent is None else mock for sent in trial.inputs]
        own = dict(enumerate(items or []))
        tried = {
            n: self._of_a_call(a, own.get(n))
            for n, a in enumerate(answers)
            if n not in trial.skipped
        }
        if None in tried.values():
            return None
        if step.optional and trial.lost and all(one == _NULL for one in tried.values()):
            return _NULL
        return rawjson.dump([*map(tried.get, range(len(answers)))])

    def _of_a_call(self, answer: Json, item: Json | None) -> Json | None:
        script, index, trial, failure = self.script, self.index, self.trial, None
        if answer != _NULL and not script.can_judge(index, item, self.earlier):
            return None
        for choice in range(len(script.steps[index].choices) if answer != _NULL else 0):
            try:
                return script.judge(index, item, choice, self.earlier, answer)
            except StepFailure as caught:
                failure = caught
        trial.lost, trial.failure = True, trial.failure or failure
        return _NULL
