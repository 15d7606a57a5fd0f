"""A workflow as a caller writes it, checked for shape. Its templates are still only text."""

import re
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, ValidationInfo, field_validator, model_validator

from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import bad_request, one_line, quoted
from pipeline_core.protocol.forms import (
    Address,
    AgentName,
    AnyJson,
    Form,
    JsonObject,
    Method,
    Whole,
    fields_of,
    fill_in,
    invalid,
    steps_in,
)
from pipeline_core.protocol.rawjson import Json

StepId = Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.AGENT_ID_LENGTH)]


class Seller(Form):
    """Any x402 endpoint, where the deployment allows callers to name their own."""

    url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.URL_LENGTH)]
    max_price: Whole = Field(ge=0, lt=10**15, description="In base units: 1000 is 0.001 USDC.")
    method: Method = "POST"
    pay_to: Address | None = Field(None, description="By default, whoever its 402 names.")

    @field_validator("url")
    @classmethod
    def _have_a_host(cls, url: str) -> str:
        with suppress(ValueError):
            if urlsplit(url).hostname:
                return url
        raise ValueError("must be a URL that starts with https://")


class WorkflowStep(Form):
    id: StepId | None = Field(
        None, description="Letters, digits and _. By default the agent's id, with _ for -."
    )
    agent: list[AgentName | Seller] = Field(
        min_length=1,
        max_length=limits.CALLS,
        description="An agent's id or a seller, or a list of those that are tried in turn.",
    )
    input: JsonObject | None = Field(None, description="Its strings may hold {{ templates }}.")
    needs: list[StepId] | None = Field(
        None,
        max_length=limits.WORKFLOW_STEPS,
        description="Earlier steps to wait for, besides those that its templates name.",
    )
    condition: AnyJson | None = Field(
        None, alias="if", description="A template. true runs the step; false or null skips it."
    )
    for_each: AnyJson | None = Field(
        None, description="A template that gives an array. There is one call for each `item`."
    )
    max_items: Whole | None = Field(
        None, ge=1, description="What for_each is priced for, unless the payload gives the array."
    )
    optional: bool = Field(False, description="A failure gives null, and the task goes on.")
    route: bool = Field(
        default_factory=bool,  # so that the schema names no default, as the workflow sets it
        description="Fills what input leaves out from fields of the same name, in the payload and "
        "in the outputs that it waits for. By default, as the workflow says.",
    )

    @field_validator("needs", mode="before")
    @classmethod
    def _take_one_as_a_list(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("id")
    @classmethod
    def _be_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w+", name, re.ASCII):
            example = re.sub(r"\W", "_", name, flags=re.ASCII).strip("_") or "first"
            raise ValueError(f"must be letters (a to z), digits and _, such as {quoted(example)}")
        return name

    @field_validator("input")
    @classmethod
    def _be_an_object(cls, fields: Json) -> Json:
        if fields.kind != "object":
            raise ValueError('must be an object, such as {"url": "{{ payload.url }}"}')
        if len(fields.fields) > limits.WIRED_FIELDS:
            count = len(fields.fields)
            raise ValueError(f"has {count} fields, and the limit is {limits.WIRED_FIELDS}")
        if "session_id" in fields.fields:
            raise ValueError("can't set session_id. Set it beside workflow")
        return fields

    @model_validator(mode="after")
    def _count_only_items(self) -> Self:
        if self.max_items is not None and self.for_each is None:
            raise ValueError("has max_items, which has no use without for_each. Add one or drop it")
        return self

    @property
    def name(self) -> str:
        first = self.agent[0]
        default = first if isinstance(first, str) else urlsplit(first.url).hostname
        return self.id or re.sub(r"\W", "_", default or "", flags=re.ASCII)

    @property
    def by_name(self) -> bool:
        """Whether the inputs that it leaves out are filled from fields of the same name."""
        return self.route or self.input is None


class Workflow(Form):
    route: bool = Field(False, description="For each step that has no `route` of its own.")
    steps: list[WorkflowStep] = Field(min_length=1, max_length=limits.WORKFLOW_STEPS)
    output: AnyJson | None = Field(
        None, description="The result, with {{ templates }}. By default the last step's output."
    )

    @field_validator("steps")
    @classmethod
    def _hand_down_route(
        cls, steps: list[WorkflowStep], info: ValidationInfo
    ) -> list[WorkflowStep]:
        default = {"route": info.data.get("route")}
        return [s if "route" in s.model_fields_set else s.model_copy(update=default) for s in steps]

    @model_validator(mode="after")
    def _name_each_step_once(self) -> Self:
        names = [step.name for step in self.steps]
        for index, name in enumerate(names):
            if name in ("payload", "item"):
                problem = "which templates use for something else"
            elif name in names[:index]:
                problem = f"as steps[{names.index(name)}] does"
            else:
                continue
            raise ValueError(f'steps[{index}] has the id "{name}", {problem}. Give it another "id"')
        return self

    @property
    def document(self) -> Json:
        """In the form that `parse_workflow` reads, with every field of each step spelled out."""
        steps = [
            {WorkflowStep.model_fields[name].alias or name: value for name, value in step}
            | step.model_dump(include={"agent"})
            for step in self.steps
        ]
        return rawjson.dump({"steps": steps, "output": self.output})


def as_stored(document: Json) -> Json:
    """A stored step with no `route` was written when every step was routed."""
    return rawjson.dump({**document.fields, "route": True})


def parse_workflow(document: Json) -> Workflow:
    if document.kind != "object":
        raise invalid('workflow must be an object, such as {"steps": [{"agent": "trace"}]}.')
    fields = fields_of(document, Workflow, "workflow")
    array = fields.get("steps")
    if array is None or array.kind != "array" or array == b"[]":
        raise invalid('workflow.steps must be a non-empty array, such as [{"agent": "trace"}].')
    elements = steps_in(array, "workflow", limits.WORKFLOW_STEPS)
    if len(elements) > limits.WORKFLOW_STEPS:
        raise bad_request(
            "too_many_steps",
            f"workflow has {len(elements)} steps, and the limit is {limits.WORKFLOW_STEPS}. "
            "Shorten it, or use for_each for steps that are alike.",
        )
    steps = [_parse_step(step, f"workflow.steps[{index}]") for index, step in enumerate(elements)]
    return fill_in(Workflow, {**fields, "steps": steps}, "workflow", raw=["output"])


def _parse_step(element: Json, place: str) -> WorkflowStep:
    if element.kind == "string":
        element = rawjson.dump({"agent": element})
    if element.kind != "object":
        raise invalid(f'{place} must be an object with an "agent".')
    named = rawjson.text_of(element.fields.get("id"))
    subject = f"{place} ({one_line(named, 64)})" if named else place
    fields: dict[str, Any] = fields_of(element, WorkflowStep, subject)
    if agents := fields.get("agent"):
        listed = (
            islice(rawjson.children(agents), limits.CALLS + 1)
            if agents.kind == "array"
            else [agents]
        )
        fields["agent"] = [_parse_agent(agent, place) for agent in listed]
    return fill_in(WorkflowStep, fields, place, raw=["input", "if", "for_each"])


class _Id(Form):
    agent: AgentName


def _parse_agent(agent: Json, place: str) -> str | Seller:
    if agent.kind == "object":
        return fill_in(Seller, fields_of(agent, Seller, f"{place}.agent"), f"{place}.agent")
    if "://" in (rawjson.text_of(agent) or ""):
        raise invalid(f'{place}.agent is a URL. Write it as {{"url": …, "max_price": 1000}}.')
    return fill_in(_Id, {"agent": agent}, place).agent
