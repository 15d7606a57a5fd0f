"""The body of an invoke or a quote, checked for shape. Nothing here knows which agents exist."""

import hashlib
import json
import re
from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import Rejection, bad_request, did_you_mean, one_line, quoted
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.webhooks import signing_key

_POINTER = re.compile(r"/(payload|steps/(0|[1-9][0-9]?)/output)(/([^~]|~[01])*)?")
_MOST_STEPS_READ = 1000
_S = TypeVar("_S", bound="_Shape")

# An agent's id as a caller types it.
AgentName = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, to_lower=True, min_length=1, max_length=limits.AGENT_ID_LENGTH
    ),
]
Pointer = Annotated[str, StringConstraints(max_length=limits.POINTER_LENGTH)]
AnyJson = Annotated[InstanceOf[Json], WithJsonSchema({})]
JsonObject = Annotated[InstanceOf[Json], WithJsonSchema({"type": "object"})]


class _Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class StepRequest(_Shape):
    """A step with fields of the caller's choosing, which win over automatic routing."""

    agent: AgentName
    literals: dict[str, AnyJson] = Field(
        {}, alias="input", max_length=limits.WIRED_FIELDS, description="Literal fields."
    )
    pointers: dict[str, Pointer] = Field(
        {},
        alias="from",
        max_length=limits.WIRED_FIELDS,
        description="JSON Pointers into /payload or /steps/N/output.",
    )

    @field_validator("pointers")
    @classmethod
    def _point_at_payload_or_output(cls, pointers: dict[str, str]) -> dict[str, str]:
        for name, pointer in pointers.items():
            if not _POINTER.fullmatch(pointer):
                raise ValueError(
                    f"has {quoted(pointer)} for {quoted(name)}, which must be a JSON Pointer "
                    "that starts with /payload or /steps/N/output"
                )
            if pointer.count("/") > limits.POINTER_DEPTH:
                depth = limits.POINTER_DEPTH
                raise ValueError(f"has a pointer for {quoted(name)} over {depth} levels deep")
        return pointers

    @model_validator(mode="after")
    def _set_each_field_once(self) -> Self:
        for name in self.literals.keys() & self.pointers.keys():
            raise ValueError(f'sets {quoted(name)} in both "input" and "from". Keep one')
        return self


class InvokeRequest(_Shape):
    pipeline: list[StepRequest] = Field(min_length=1, description="The agents, in order.")
    payload: JsonObject = Field(
        default_factory=lambda: Json(b"{}"), description="The input that the steps draw on."
    )
    session_id: str | None = Field(
        None,
        max_length=limits.SESSION_ID_LENGTH,
        description="Sent to every agent. A UUID is generated if it is left out.",
    )
    callback_url: Annotated[str, StringConstraints(strip_whitespace=True)] | None = Field(
        None, max_length=limits.URL_LENGTH, description="Where to POST the final status."
    )
    callback_secret: str | None = Field(
        None,
        min_length=1,
        max_length=limits.SECRET_LENGTH,
        repr=False,
        description="Signs this task's webhook in place of the operator's secret.",
    )

    @field_validator("payload")
    @classmethod
    def _be_an_object(cls, payload: Json) -> Json:
        if payload.kind != "object":
            raise ValueError('must be a JSON object, such as {"log": "..."}')
        return payload

    @field_validator("session_id")
    @classmethod
    def _treat_blank_as_absent(cls, session_id: str) -> str | None:
        return session_id if session_id.strip() else None

    @field_validator("callback_secret")
    @classmethod
    def _make_a_key(cls, secret: str) -> str:
        signing_key(secret)
        return secret

    @property
    def wiring(self) -> Json:
        """The steps in the form that `parse_steps` reads."""
        return rawjson.dump(
            [{"agent": s.agent, "input": s.literals, "from": s.pointers} for s in self.pipeline]
        )

    def fingerprint(self) -> str:
        """Equal for two spellings of one request, so that a retry may be serialised anew."""
        parts = [self.wiring, self.payload, self.session_id, self.callback_url]
        document = rawjson.dump([*parts, self.callback_secret])
        return hashlib.sha256(rawjson.canonical(document)).hexdigest()


def parse_request(body: bytes) -> InvokeRequest:
    try:
        document = rawjson.parse(body)
    except rawjson.InvalidJson as error:
        raise bad_request("invalid_json", f"The request body {error}.") from None
    if document.kind != "object":
        raise _invalid('The request body must be a JSON object with "pipeline" and "payload".')
    fields = _known_fields(document, InvokeRequest, "The request")
    pipeline = fields.pop("pipeline", None)
    if pipeline is None or pipeline.kind != "array" or pipeline == b"[]":
        raise _invalid('pipeline must be a non-empty array of agent ids, such as ["trace"].')
    values = {name: raw if name == "payload" else _value(raw) for name, raw in fields.items()}
    request = _validated(InvokeRequest, {**values, "pipeline": parse_steps(pipeline)}, "")
    if request.callback_secret and request.callback_url is None:
        raise _invalid("callback_secret has no use without callback_url. Add one or drop it.")
    return request


def parse_steps(pipeline: Json) -> list[StepRequest]:
    elements = list(islice(rawjson.children(pipeline), _MOST_STEPS_READ + 1))
    if len(elements) > _MOST_STEPS_READ:
        raise bad_request(
            "too_many_steps",
            f"pipeline has over {_MOST_STEPS_READ} steps, and no deployment runs more than "
            f"{limits.STEPS}. Shorten it.",
        )
    return [_parse_step(element, f"pipeline[{index}]") for index, element in enumerate(elements)]


def _parse_step(element: Json, place: str) -> StepRequest:
    if element.kind == "string":
        return _validated(StepRequest, {"agent": _value(element)}, place)
    if element.kind != "object":
        raise _invalid(f'{place} must be an agent id, or an object with an "agent".')
    fields = _known_fields(element, StepRequest, place)
    values = {
        name: raw.fields if name == "input" and raw.kind == "object" else _value(raw)
        for name, raw in fields.items()
    }
    return _validated(StepRequest, values, place)


def _known_fields(document: Json, shape: type[_Shape], place: str) -> dict[str, Json]:
    known = [field.alias or name for name, field in shape.model_fields.items()]
    for name in document.fields:
        if name not in known:
            hint = did_you_mean(name, known) or f" Its fields are {', '.join(known)}."
            raise bad_request("unknown_field", f"{place} has no field {quoted(name)}.{hint}")
    return {name: raw for name, raw in document.fields.items() if raw.kind != "null"}


def _value(raw: Json) -> Any:
    return json.loads(raw, parse_int=str, parse_float=str)  # a number serves as a string id


def _validated(shape: type[_S], values: Mapping[str, Any], place: str) -> _S:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        field = one_line(".".join(filter(None, [place, *map(str, first["loc"])])), 120)
        if first["type"] == "value_error":
            raise _invalid(f"{field} {first['ctx']['error']}.") from None
        raise _invalid(f"{field} is not valid: {first['msg']}.") from None


def _invalid(message: str) -> Rejection:
    return bad_request("invalid_request", message)
