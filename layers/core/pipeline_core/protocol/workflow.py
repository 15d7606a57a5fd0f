"""A workflow as a caller writes it, checked for shape. Its templates are still only text."""

import re
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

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

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# x402's own, and those that say where a request goes or how its bytes are framed.
_OUR_HEADERS = re.compile(
    r"(x-)?payment(-(signature|required|response))?|sign-in-with-x|host|connection|keep-alive|te"
    r"|trailer|upgrade|expect|proxy-.*|content-length|(accept|content|transfer)-encoding",
    re.IGNORECASE,
)
_MOST_HEADERS, _HEADER_BYTES = 20, 4000
_MOST_RETRIES = 20
_OWN_FIELDS = ("input", "output", "accept")  # that a choice may have in place of its step's


def _be_an_input(fields: Json) -> Json:
    if fields.kind != "object":
        raise ValueError('must be an object, such as {"url": "{{ payload.url }}"}')
    if len(fields.fields) > limits.WIRED_FIELDS:
        raise ValueError(f"has {len(fields.fields)} fields, and the limit is {limits.WIRED_FIELDS}")
    if "session_id" in fields.fields:
        raise ValueError("can't set session_id. Set it beside workflow")
    return fields


StepInput = Annotated[JsonObject, AfterValidator(_be_an_input)]


class Seller(Form):
    """Any x402 endpoint, where the deployment allows callers to name their own."""

    # A public http or https URL. Its path may have a {name}, but no template.
    url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.URL_LENGTH)]
    max_price: Whole = Field(ge=0, lt=10**15, description="In base units: 1000 is 0.001 USDC.")
    method: Method = "POST"  # how it is called
    pay_to: Address | None = Field(None, description="By default, whoever its 402 names.")
    headers: dict[str, str] | None = Field(
        None, repr=False, description="Sent to its origin alone, and never shown or logged."
    )

    @field_validator("url")
    @classmethod
    def _have_a_host(cls, url: str) -> str:
        with suppress(ValueError):
            if urlsplit(url).hostname:
                return url
        raise ValueError("must be a URL that starts with https://")

    @field_validator("headers")
    @classmethod
    def _fit_in_a_request(cls, written: dict[str, str]) -> dict[str, str]:
        """No message quotes a value, nor a malformed name, which may be a whole header line."""
        headers = {name.strip(): value.strip() for name, value in written.items()}
        size = sum(len(name) + len(value) for name, value in headers.items())
        if len(headers) > _MOST_HEADERS or size > _HEADER_BYTES:
            raise ValueError(f"is over the limit of {_MOST_HEADERS}, or of {_HEADER_BYTES:,} bytes")
        if len({name.lower() for name in headers}) < len(written):
            raise ValueError("has one name twice. Keep one")
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError('has a name that is not valid. Write {"X-Api-Key": "…"}')
            if _OUR_HEADERS.fullmatch(name):
                raise ValueError(f"can't set {quoted(name)}, which is Pipeline's to set")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"must give {quoted(name)} one line of ASCII text")
            if "{{" in value:
                raise ValueError(f"can't hold a template. Write out the value of {quoted(name)}")
        return headers


class WorkflowChoice(Form):
    """One of a step's agents, with fields of its own in place of the step's."""

    agent: AgentName | Seller
    input: StepInput | None = None  # replaces the step's
    output: AnyJson | None = None  # replaces the step's
    accept: AnyJson | None = None  # replaces the step's


class WorkflowStep(Form):
    id: StepId | None = Field(
        None, description="Letters, digits and _. By default the agent's id, with _ for -."
    )
    agent: list[AgentName | Seller | WorkflowChoice] = Field(
        min_length=1,
        max_length=limits.CALLS,
        description="An agent's id, a seller or a choice, or a list of those to try in turn.",
    )
    input: StepInput | None = Field(None, description="Its strings may hold {{ templates }}.")
    output: AnyJson | None = Field(
        None, description="Reshapes an answer, which is `result`. Later steps see only this."
    )
    accept: AnyJson | None = Field(
        None,
        description="A template over `result` and `output`. false, null or anything empty rejects "
        "the answer, and the next agent is tried.",
    )
    needs: list[StepId] | None = Field(
        None,
        max_length=limits.WORKFLOW_STEPS,
        description="Earlier steps to wait for, besides those that its templates name.",
    )
    condition: AnyJson | None = Field(
        None,
        alias="if",
        description="A template. true runs the step, or each `item` if it uses that. "
        "false or null skips it.",
    )
    for_each: AnyJson | None = Field(
        None, description="A template that gives an array. There is one call for each `item`."
    )
    max_items: Whole | None = Field(
        None, ge=1, description="What for_each is priced for, unless the payload gives the array."
    )
    optional: bool = Field(False, description="A failure gives null, and the task goes on.")
    retries: Whole | None = Field(
        None, ge=0, le=_MOST_RETRIES, description="The most tries of one call, after its first."
    )
    timeout_seconds: float | None = Field(
        None, gt=0, le=limits.JOB_SECONDS, description="The longest wait for one call's answer."
    )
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

    @model_validator(mode="after")
    def _count_only_items(self) -> Self:
        if self.max_items is not None and self.for_each is None:
            raise ValueError("has max_items, which has no use without for_each. Add one or drop it")
        return self

    @property
    def name(self) -> str:
        first = self.agent[0]
        first = first.agent if isinstance(first, WorkflowChoice) else first
        default = first if isinstance(first, str) else urlsplit(first.url).hostname
        return self.id or re.sub(r"\W", "_", default or "", flags=re.ASCII)

    @property
    def choices(self) -> list[WorkflowChoice]:
        """Each with only the fields that are its own."""
        return [
            one if isinstance(one, WorkflowChoice) else WorkflowChoice.model_construct(agent=one)
            for one in self.agent
        ]


class Workflow(Form):
    route: bool = Field(False, description="For each step that has no `route` of its own.")
    # Each has an id of its own, which can't be `payload` or `item`.
    steps: list[WorkflowStep] = Field(min_length=1, max_length=limits.WORKFLOW_STEPS)
    output: AnyJson | None = Field(
        None, description="The result, with {{ templates }}. By default the last step's output."
    )
    # Release 1.0 stored it, so it is read by that release's rules.
    dated: SkipJsonSchema[bool] = Field(False, exclude=True)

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
        """In the form that `as_stored` reads."""
        steps = [_spelled(step) for step in self.steps]
        for step in steps if self.dated else ():
            del step["route"]
        return rawjson.dump({"steps": steps, "output": self.output})


def _spelled(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_spelled, value)]
    if not isinstance(value, Form):
        return value
    fields = type(value).model_fields
    return {fields[name].alias or name: _spelled(own) for name, own in value if own is not None}


def is_dated(stored: Json) -> bool:
    """Release 1.0 routed every step, and so is known by storing no step's `route`."""
    return rawjson.find(stored, ["steps", "0", "route"]) is None


def as_stored(stored: Json) -> Workflow:
    workflow = parse_workflow(rawjson.dump({**stored.fields, "route": True}))
    return workflow.model_copy(update={"dated": is_dated(stored)})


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
        fields["agent"] = [_parse_choice(choice, place, n) for n, choice in enumerate(listed)]
    return fill_in(WorkflowStep, fields, place, raw=[*_OWN_FIELDS, "if", "for_each"])


def _parse_choice(choice: Json, step: str, number: int) -> str | Seller | WorkflowChoice:
    place = f"{step}.agent[{number}]"
    if choice.fields.keys().isdisjoint(WorkflowChoice.model_fields):
        return _parse_agent(choice, step)
    if "url" in choice.fields:
        example = '{"agent": {"url": …, "max_price": 1000}, "input": …}'
        raise invalid(f"{place} mixes a seller's fields with a choice's. Write it as {example}.")
    fields: dict[str, Any] = fields_of(choice, WorkflowChoice, place)
    if "agent" in fields:
        fields["agent"] = _parse_agent(fields["agent"], place)
    return fill_in(WorkflowChoice, fields, place, raw=_OWN_FIELDS)


class _Id(Form):
    agent: AgentName


def _parse_agent(agent: Json, place: str) -> str | Seller:
    if agent.kind == "object":
        return fill_in(Seller, fields_of(agent, Seller, f"{place}.agent"), f"{place}.agent")
    if "://" in (rawjson.text_of(agent) or ""):
        raise invalid(f'{place}.agent is a URL. Write it as {{"url": …, "max_price": 1000}}.')
    return fill_in(_Id, {"agent": agent}, place).agent
