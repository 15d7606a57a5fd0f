"""What each step of a workflow waits for, so that timing can never change what it is sent."""

from collections.abc import Iterator, Sequence

from pipeline_core.language.entries import Agent
from pipeline_core.language.plan import Step, ancestors_of
from pipeline_core.language.registry import Registry
from pipeline_core.language.routing.routes import open_sources, path_of
from pipeline_core.language.step_templates import StepTemplates, roots_of
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, did_you_mean, quoted
from pipeline_core.protocol.workflow import Workflow, WorkflowStep


def written_waits(workflow: Workflow, index: int, templates: StepTemplates) -> list[int]:
    step, names = workflow.steps[index], [step.name for step in workflow.steps]
    if step.input is None and step.needs is None:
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
    named = {*(step.needs or ()), *roots_of(templates.all)}
    return [earlier for earlier in range(index) if names[earlier] in named]


def add_guards(steps: list[Step], written: WorkflowStep, agents: Registry) -> None:
    """Make the last of `steps` wait for those that gate it, or that replace a field it may get."""
    *before, step = steps
    for agent in (agents[choice.agent] for choice in step.choices):
        for gate in agent.gates:
            judges = [i for i, s in enumerate(before) if gate in (c.agent for c in s.choices)]
            if not {*judges} & {*ancestors_of(steps, len(before))}:
                step.waits += judges[-1:]
        for index, name, _ in _replacements(before, agents):
            if _may_be_routed(name, written, agent):
                step.waits.append(index)
    step.waits = sorted({*step.waits})


def check_raw_fields(
    steps: Sequence[Step], templates: Sequence[StepTemplates], agents: Registry
) -> None:
    """Refuse the last step if its templates would send what an earlier step is there to replace."""
    *before, step = steps
    own = templates[len(before)]
    for index, name, pointer in _replacements(before, agents):
        if all(name in agents[choice.agent].replaces for choice in step.choices):
            continue
        raw: list[tuple[str, ...]] = [("payload", name), *((s.id, name) for s in before[:index])]
        if (wired := templates[index].input.get(name)) and wired.whole:
            raw += [path for path in wired.references if path[0] != "item"]
        for template in filter(None, [own.for_each, *own.input.values()]):
            for path in sorted(template.references):
                if any(_reaches(path, place) for place in raw):
                    safe = ".".join([before[index].id, *rawjson.tokens(pointer)])
                    raise StepFailure(
                        "invalid_wiring",
                        f"{quoted('.'.join(path))} reaches the raw {name} after "
                        f"{before[index].id}; use {{{{ {safe} }}}}",
                    )


def _reaches(path: tuple[str, ...], place: tuple[str, ...]) -> bool:
    return path[: len(place)] == place or (path[0] == "payload" and place[: len(path)] == path)


def _replacements(steps: Sequence[Step], agents: Registry) -> Iterator[tuple[int, str, str]]:
    for index, step in enumerate(steps):
        for choice in step.choices:
            for name, pointer in agents[choice.agent].replaces.items():
                yield index, name, pointer


def _may_be_routed(name: str, written: WorkflowStep, agent: Agent) -> bool:
    if written.input is None:  # it may get all that there is
        return True
    paths = map(path_of, open_sources(written.input.fields, agent))
    return any(path[:2] in (["payload"], ["payload", name], ["fields", name]) for path in paths)
