"""What each step waits for, so that timing can never change what it is sent."""

from collections.abc import Iterator, Sequence

from pipeline_core.language import lists
from pipeline_core.language.entries import Agent
from pipeline_core.language.plan import ancestors_of
from pipeline_core.language.routing.filling import open_sources, path_of
from pipeline_core.language.script import Script
from pipeline_core.language.steps import CompiledStep
from pipeline_core.language.templates.references import Path
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, did_you_mean, quoted


def written_waits(compiled: CompiledStep, names: Sequence[str]) -> list[int]:
    step, index = compiled.written, names.index(compiled.written.name)
    if isinstance(step, lists.ListStep):
        return [index - 1] if index else []
    if step.needs is None and any(choice.input is None for choice in compiled.choices):
        return list(range(index))
    for name in step.needs or ():
        if name in names[index:]:
            problem = "which is not an earlier step. Write it before this one"
        elif name not in names:
            earlier = f" The earlier steps are: {', '.join(names[:index]) or 'none'}"
            problem = f"which is no step's id.{did_you_mean(name, names[:index]) or earlier}"
        else:
            continue
        raise StepFailure("unknown_step", f"needs has {quoted(name)}, {problem}")
    named = {*(step.needs or ()), *compiled.roots(compiled.all)}
    return [earlier for earlier in range(index) if names[earlier] in named]


def add_guards(script: Script, index: int) -> None:
    """Make a step wait for those that gate it, or that replace a field it may get."""
    if script.is_list:  # it waits for all of them already
        return
    step, before = script.steps[index], script.steps[:index]
    for number, agent in enumerate(script.agents[choice.agent] for choice in step.choices):
        for gate in agent.gates:
            judges = [i for i, s in enumerate(before) if gate in (c.agent for c in s.choices)]
            if not {*judges} & {*ancestors_of(script.steps, index)}:
                step.waits += judges[-1:]
        for replacer, name, _ in _replacements(script, index):
            if _may_be_routed(name, script.compiled(index).given(number), agent):
                step.waits.append(replacer)
    step.waits = sorted({*step.waits})
    _check_gates_can_see(script, index)


def _check_gates_can_see(script: Script, index: int) -> None:
    """A gate would stand open if its flag had been reshaped away."""
    gated = {g: c.agent for c in script.steps[index].choices for g in script.agents[c.agent].gates}
    for earlier in ancestors_of(script.steps, index) if gated else ():
        for choice in script.compiled(earlier).choices:
            if choice.output and isinstance(choice.agent, str) and choice.agent in gated:
                problem = (
                    f"{gated[choice.agent]} runs only if {choice.agent}'s own answer allows it"
                )
                remedy = f"Take the output off {script.names[earlier]}"
                raise StepFailure("invalid_wiring", f"{problem}. {remedy}")


def check_raw_fields(script: Script, index: int) -> None:
    """Refuse a step that would send what an earlier step is there to replace."""
    step, names = script.compiled(index), script.names
    for replacer, name, safe in _replacements(script, index):
        raw, after = _raw_places(script, replacer, name), script.steps[replacer]
        for field, pointer in step.pointers.items():
            if _reaches(lists.as_path(pointer), raw):
                problem = f"which reaches the raw {name} after {after.choices[0].agent}"
                remedy = f"use /steps/{replacer}/output{safe}"
                raise lists.miswired(field, pointer, f"{problem}; {remedy}")
        if all(name in script.agents[c.agent].replaces for c in script.steps[index].choices):
            continue
        shapes = [choice.output.template for choice in step.choices if choice.output]
        for path in step.paths(filter(None, [step.for_each, *step.sending, *shapes])):
            if _reaches(path, raw):
                problem = f"{quoted('.'.join(path))} reaches the raw {name} after {after.id}"
                remedy = f"use {{{{ {'.'.join([names[replacer], *rawjson.tokens(safe)])} }}}}"
                raise StepFailure("invalid_wiring", f"{problem}; {remedy}")


def _raw_places(script: Script, replacer: int, name: str) -> list[Path]:
    """Every place that may hold the raw form of a field that this step replaces."""
    step = script.compiled(replacer)
    places: list[Path] = [(root, name) for root in ["payload", *script.names[:replacer]]]
    for choice in step.choices:
        if (wired := (choice.input or {}).get(name)) and wired.template.whole:
            places += [path for path in wired.template.references if path[0] != "item"]
    if name in step.pointers:
        places.append(lists.as_path(step.pointers[name]))
    return places


def _reaches(path: Path, places: Sequence[Path]) -> bool:
    return any(
        path[: len(place)] == place or (path[0] == "payload" and place[: len(path)] == path)
        for place in places
    )


def _replacements(script: Script, before: int) -> Iterator[tuple[int, str, str]]:
    for index, step in enumerate(script.steps[:before]):
        for choice in step.choices:
            for name, pointer in script.agents[choice.agent].replaces.items():
                yield index, name, pointer


def _may_be_routed(name: str, given: list[str] | None, agent: Agent) -> bool:
    if given is None:  # it may get all that there is
        return True
    paths = map(path_of, open_sources(given, agent))
    return any(path[:2] in (["payload"], ["payload", name], ["fields", name]) for path in paths)
