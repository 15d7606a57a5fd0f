"""From a list or a workflow to its steps, with the agents that each may call."""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from pydantic import ValidationError

from pipeline_core.language import lists, waits
from pipeline_core.language.checks import check_inputs, refusing
from pipeline_core.language.entries import Agent
from pipeline_core.language.expressions import compile_output
from pipeline_core.language.plan import Choice, Step
from pipeline_core.language.registry import Registry, look_up
from pipeline_core.language.routing.scope import Scope
from pipeline_core.language.script import Script
from pipeline_core.language.steps import CompiledStep, place_of
from pipeline_core.language.templates import Evaluator
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import StepFailure, bad_request, one_line
from pipeline_core.protocol.request import Wiring
from pipeline_core.protocol.workflow import Seller

# How many items each for_each was found to give, by its text.
Counts = Mapping[bytes, int]


def compile_script(
    wiring: Wiring, registry: Registry, start: Scope, counts: Counts | None = None
) -> Script:
    """With `counts` the payload is not read, so that a price can't give away a resumed task's."""
    workflow, evaluator = lists.as_workflow(wiring), Evaluator()
    agents: dict[str, Agent] = {}
    script = Script([], agents, start, workflow, lambda: evaluator)
    for index, written in enumerate(workflow.steps):
        place = place_of(written, index, brief=True)
        choices = [_choose(wanted, place, registry, agents) for wanted in written.agent]
        with refusing(script.place(index)):
            compiled = script.compiled(index)
            _check_length([*map(script.compiled, range(index + 1))])
            read = compiled.roots(compiled.opening)
            opens_on = [i for i, name in enumerate(script.names) if name in read]
            step = Step(
                id=written.id or written.name,
                choices=choices,
                waits=waits.written_waits(compiled, script.names),
                optional=written.optional,
                max_items=_max_items(compiled, start, evaluator, counts),
                opens_on=opens_on if compiled.opening else None,
            )
            script.steps.append(step)
            waits.add_guards(script, index)
            waits.check_raw_fields(script, index)
    if (calls := sum(step.possible_calls for step in script.steps)) > limits.CALLS:
        raise bad_request(
            "too_many_calls",
            f"workflow could make {calls} calls, and the limit is {limits.CALLS}. Every fallback "
            "and every possible item counts, so lower max_items or use fewer steps.",
        )
    if workflow.output:
        with refusing("workflow"):
            compile_output(workflow.output, script.names)
    check_inputs(script)
    return script


def _choose(
    wanted: str | Seller, place: str, registry: Registry, agents: dict[str, Agent]
) -> Choice:
    """One of a step's choices. Its entry is added to `agents`, even if the caller named it."""
    if isinstance(wanted, str):
        agents[wanted] = look_up(wanted, place, registry)
        return Choice(agent=wanted, ceiling=agents[wanted].max_price)
    if problem := _unfilled(wanted.url):
        raise bad_request("invalid_seller", f"{place}: the seller's url {problem}.")
    # The price is left out, so that a resume which raises it still reuses the calls.
    identity = f"{wanted.method} {wanted.url} {wanted.pay_to}".encode(errors="replace")
    agent_id = f"seller-{hashlib.sha256(identity).hexdigest()[:24]}"
    highest = max(wanted.max_price, agents[agent_id].max_price if agent_id in agents else 0)
    try:
        agents[agent_id] = Agent.model_validate(
            wanted.model_dump() | {"max_price": highest, "named": True}
        )
    except ValidationError as error:
        problem = error.errors()[0].get("ctx", {}).get("error", "is not valid")
        raise bad_request("invalid_seller", f"{place}: the seller's url {problem}.") from None
    shown = urlsplit(wanted.url)._replace(query="", fragment="").geturl()
    return Choice(agent=agent_id, ceiling=wanted.max_price, url=one_line(shown, 200))


def _unfilled(url: str) -> str | None:
    """Braces that nothing would fill, and that would be sent and paid for as they stand."""
    if "{{" in url:
        return "can't hold a template. Write {name} in its path, and set name in the step's input"
    if re.search(r"=\{\w+\}(&|$)", urlsplit(url).query):
        return "can have a {name} only in its path. A GET's input is sent as its query"
    return None


def _max_items(
    step: CompiledStep, start: Scope, evaluator: Evaluator, counts: Counts | None
) -> int | None:
    if step.for_each is None or step.written.max_items:
        return step.written.max_items
    count, values = None, {"payload": start.payload}
    if counts is not None:
        count = counts.get(step.for_each.source)
    elif step.roots(step.opening) <= {"payload"} and not step.decide(values, evaluator):
        count = 0
    elif step.for_each.roots <= {"payload"}:
        count = len(step.items(values, evaluator, limits.CALLS, "the limit on calls"))
    if count is None:
        message = 'for_each needs "max_items", the most items to price it for, such as 10'
        raise StepFailure("max_items_required", message)
    return count


def _check_length(compiled: list[CompiledStep]) -> None:
    length = sum(template.length for step in compiled for template in step.all)
    if length > limits.TEMPLATE_LENGTH:
        figures = f"{length:,} characters, and the limit is {limits.TEMPLATE_LENGTH:,}"
        raise StepFailure("invalid_template", f"the templates so far have {figures}")
