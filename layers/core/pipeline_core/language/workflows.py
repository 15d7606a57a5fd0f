"""From a workflow to its steps, refusing before payment whatever is sure to fail."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pipeline_core.language import waits
from pipeline_core.language.entries import Agent
from pipeline_core.language.named import choose
from pipeline_core.language.plan import Step
from pipeline_core.language.registry import Registry
from pipeline_core.language.rehearsal import Trial, try_out
from pipeline_core.language.result import compile_output, final_output
from pipeline_core.language.routing.quote_warnings import add_quote_warnings
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import EarlierStep, Scope
from pipeline_core.language.step_templates import StepTemplates, roots_of
from pipeline_core.language.templates import Evaluator
from pipeline_core.language.workflow_script import WorkflowScript, place_of
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import StepFailure, bad_request
from pipeline_core.protocol.workflow import Workflow, WorkflowStep

# How many items each for_each was found to give, by its text.
Counts = Mapping[bytes, int]


def compile_workflow(
    workflow: Workflow, registry: Registry, start: Scope, counts: Counts | None = None
) -> WorkflowScript:
    """With `counts` the payload is not read, so that a price can't give away a resumed task's."""
    names, evaluator = [step.name for step in workflow.steps], Evaluator()
    agents: dict[str, Agent] = {}
    steps: list[Step] = []
    compiled: list[StepTemplates] = []
    for index, written in enumerate(workflow.steps):
        place = place_of(workflow, index)
        choices = [choose(wanted, place, registry, agents) for wanted in written.agent]
        with _refusing(place):
            compiled.append(templates := StepTemplates.compile(written, names))
            _check_length(compiled)
            reads = [i for i, name in enumerate(names) if name in roots_of(templates.opening)]
            step = Step(
                id=written.name,
                choices=choices,
                waits=waits.written_waits(workflow, index, templates),
                optional=written.optional,
                max_items=_max_items(written, templates, start, evaluator, counts),
                opens_on=reads if templates.opening else None,
            )
            steps.append(step)
            waits.add_guards(steps, written, agents)
            waits.check_raw_fields(steps, compiled, agents)
    if (calls := sum(step.possible_calls for step in steps)) > limits.CALLS:
        raise bad_request(
            "too_many_calls",
            f"workflow could make {calls} calls, and the limit is {limits.CALLS}. Every fallback "
            "and every possible item counts, so lower max_items or use fewer steps.",
        )
    if workflow.output:
        with _refusing("workflow"):
            compile_output(workflow.output, names)
    script = WorkflowScript(
        steps, agents, start, workflow, lambda: evaluator, dict(enumerate(compiled))
    )
    for index, step in enumerate(steps):
        for choice in step.choices:
            with _refusing(script.place(index), f"for {choice.label}, " * (len(step.choices) > 1)):
                script.check_inputs(index, choice.agent)
    return script


def check_workflow(script: WorkflowScript) -> list[Route]:
    """Each step's route, as far as it is known. Raises `Rejection` if a step is sure to fail."""
    routes = [_judge(script, i, trial) for i, trial in enumerate(try_out(script, {}))]
    output, names = script.workflow.output, [step.id for step in script.steps]
    if output and compile_output(output, names).roots <= {"payload"}:
        with _refusing("workflow"):
            final_output(output, {}, lambda: script.start.payload, script.evaluator())
    return routes


def _judge(script: WorkflowScript, index: int, trial: Trial) -> Route:
    step, templates, place = script.steps[index], script.templates(index), script.place(index)
    route = trial.routes[0] if trial.routes else Route()
    route.quote_warnings += route.warnings  # the call may not be made
    route.warnings = []
    if failure := trial.failure:
        # The rest of its items may still come back, or its `if` may be there for this very case.
        guarded = trial.runs is None and "payload" in roots_of(templates.opening[:1])
        if not (guarded or (step.optional and trial.routes)):
            raise bad_request(failure.code, _sentence(place, failure))
        route.quote_warnings.append(_sentence(f"{place} may fail", failure))
    if templates.for_each and "item" not in roots_of(templates.all):
        route.warnings.append(f"{place} has for_each, but its input never uses {{{{ item }}}}.")
    agent_id, read = step.choices[0].agent, _fields_read(script, templates)
    add_quote_warnings(route, place, agent_id, script.agents[agent_id], templates.input, read)
    return route


def _fields_read(script: WorkflowScript, own: StepTemplates) -> Iterator[tuple[EarlierStep, str]]:
    paths = sorted(path for template in own.all for path in template.references)
    for index, step in enumerate(script.steps):
        for path in paths:
            if path[0] == step.id and path[1:] and step.max_items is None:
                yield script.seen_as(index, step.choices[0].agent, None), path[1]


def _max_items(
    written: WorkflowStep,
    templates: StepTemplates,
    start: Scope,
    evaluator: Evaluator,
    counts: Counts | None,
) -> int | None:
    if templates.for_each is None or written.max_items:
        return written.max_items
    count, values = None, {"payload": start.payload}
    if counts is not None:
        count = counts.get(templates.for_each.source)
    elif roots_of(templates.opening) <= {"payload"} and not templates.decide(values, evaluator):
        count = 0
    elif templates.for_each.roots <= {"payload"}:
        count = len(templates.items(values, evaluator, limits.CALLS, "the limit on calls"))
    if count is None:
        message = 'for_each needs "max_items", the most items to price it for, such as 10'
        raise StepFailure("max_items_required", message)
    return count


def _check_length(compiled: list[StepTemplates]) -> None:
    length = sum(template.length for templates in compiled for template in templates.all)
    if length > limits.TEMPLATE_LENGTH:
        figures = f"{length:,} characters, and the limit is {limits.TEMPLATE_LENGTH:,}"
        raise StepFailure("invalid_template", f"the templates so far have {figures}")


@contextmanager
def _refusing(place: str, which: str = "") -> Iterator[None]:
    try:
        yield
    except StepFailure as failure:
        raise bad_request(failure.code, _sentence(place, failure, which)) from None


def _sentence(place: str, failure: StepFailure, which: str = "") -> str:
    return f"{place}: {which}{failure}{'' if str(failure).endswith('?') else '.'}"
