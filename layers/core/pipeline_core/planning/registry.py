"""The agents on offer. They are data: builtin.json, patched by the operator's own file."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import bad_request, did_you_mean, quoted
from pipeline_core.protocol.networks import ADDRESS_PATTERN
from pipeline_core.protocol.rawjson import Json

BUILTIN_FILE = Path(__file__).with_name("builtin.json")
OPERATOR_FILE = Path(__file__).with_name("operator.json")  # put here when the layer is built

AgentId = Annotated[
    str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=limits.AGENT_ID_LENGTH)
]
OutputPointer = Annotated[str, StringConstraints(pattern=r"^/")]
RoutePointer = Annotated[
    str,
    StringConstraints(
        pattern=r"^/((payload|fields/[^/]*|agents/[^/]+/output)(/.*)?|session_id|agent_id)$"
    ),
]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Source(_Entry):
    """One place that an input may come from: a pointer, a constant, or a URL to download."""

    pointer: RoutePointer | None = None
    value: JsonValue = None
    fetch: RoutePointer | None = None
    after: AgentId | None = None  # applies only once this agent has run
    convert: Literal["round", "usdc_base_units"] | None = None
    equals: JsonValue = None  # yields whether the value equals this
    warning: str | None = None  # shown to the caller when this source is used

    @model_validator(mode="after")
    def _name_one_place(self) -> Self:
        if [self.pointer, self.value, self.fetch].count(None) != 2:
            raise ValueError('needs exactly one of "pointer", "value" and "fetch"')
        return self


class Input(_Entry):
    type: Literal[
        "any",
        "string",
        "digits",
        "base_units",
        "integer",
        "number",
        "boolean",
        "object",
        "array",
        "rows",
    ] = "any"
    required: bool = False
    description: str | None = None
    minimum: int | None = None  # of a number, or of how many rows or items there are
    maximum: int | None = None
    min_columns: int | None = None
    max_columns: int | None = None
    columns_of: Literal["each_row", "first_row_flattened"] = "each_row"
    enum: list[str | int] | None = Field(None, min_length=1)
    cut_at: int | None = Field(None, gt=0)  # the agent keeps this many UTF-16 units of a string
    sources: list[Source] | None = None  # the first that yields wins; by default, its own name

    @model_validator(mode="after")
    def _leave_room(self) -> Self:
        if self.minimum is not None and self.maximum is not None and self.minimum > self.maximum:
            raise ValueError("has a minimum above its maximum")
        if self.max_columns is not None and (self.min_columns or 0) > self.max_columns:
            raise ValueError("has min_columns above max_columns")
        return self


class Flag(_Entry):
    """A field of an output that means "stop" unless it is true."""

    flag: OutputPointer
    reason: OutputPointer | None = None
    required: bool = False  # whether an output without the flag stops too


class Agent(_Entry):
    url: str = Field(max_length=limits.URL_LENGTH)
    description: str = ""
    enabled: bool = True
    protocol: Literal["distill", "json", "query"] = "json"
    network: Literal["eip155:8453", "eip155:84532"] | None = None  # None: offered on either
    max_price: int = Field(ge=0)
    pay_to: str | None = Field(None, pattern=ADDRESS_PATTERN, validate_default=True)
    auth: Literal["shield"] | None = None
    timeout_seconds: float = Field(60, gt=0, le=300)
    max_body_bytes: int = Field(limits.AGENT_BODY_BYTES, gt=0, le=limits.AGENT_BODY_BYTES)
    inputs: dict[str, Input] = {}
    fetch: bool = True  # whether its inputs' "fetch" sources apply
    outputs: list[str] | None = None  # its output's top-level keys, if they are known
    fails_unless: Flag | None = None  # in its own output
    gates: dict[AgentId, Flag] = {}  # in earlier agents' outputs
    replaces: dict[str, OutputPointer] = {}  # fields that later steps get only in its version

    @field_validator("url")
    @classmethod
    def _be_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an http or https URL")
        if parts.username is not None or not url.isprintable() or " " in url:
            raise ValueError("must hold no credentials and no spaces")
        return url

    @field_validator("pay_to")
    @classmethod
    def _pin_the_payee(cls, pay_to: str | None, info: ValidationInfo) -> str | None:
        if pay_to is None and info.data.get("max_price"):
            raise ValueError("is required unless max_price is 0")
        return pay_to

    @field_validator("inputs")
    @classmethod
    def _stay_out_of_the_url(
        cls, inputs: dict[str, Input], info: ValidationInfo
    ) -> dict[str, Input]:
        if info.data.get("protocol") == "query":
            query = urlsplit(info.data.get("url", "")).query
            for name in inputs.keys() & parse_qs(query, keep_blank_values=True).keys():
                raise ValueError(f"has {name}, which url fixes. Remove it from one of them")
        return inputs


Registry = Mapping[str, Agent]

_ENTRIES = TypeAdapter(dict[AgentId, Agent])


class Offered(dict[str, Agent]):
    """The agents that callers can name. It remembers why each of the others is missing."""

    def __init__(self) -> None:
        self.withheld: dict[str, str] = {}  # id → words that follow "which"


class RegistryError(ValueError):
    pass


def load_registry(network_id: str) -> Registry:
    """The agents that this deployment offers."""
    return offered(deployed_registry(), network_id)


def deployed_registry() -> Registry:
    return build_registry(read_file(OPERATOR_FILE) if OPERATOR_FILE.exists() else {})


def offered(registry: Registry, network_id: str) -> Registry:
    agents = Offered()
    for agent_id, agent in sorted(registry.items()):
        if not agent.enabled:
            agents.withheld[agent_id] = "the operator has switched off"
        elif agent.network not in (None, network_id):
            agents.withheld[agent_id] = f"is offered only on {agent.network}, not {network_id}"
        else:
            agents[agent_id] = agent
    return agents


def look_up(agent_id: str, place: str, registry: Registry) -> Agent:
    """An agent that a caller has named. Raises `Rejection`."""
    if agent_id in registry:
        return registry[agent_id]
    if isinstance(registry, Offered) and agent_id in registry.withheld:
        problem = f"{quoted(agent_id)}, which {registry.withheld[agent_id]}."
    else:
        problem = f"an unknown agent, {quoted(agent_id)}.{did_you_mean(agent_id, registry)}"
    choices = f"Use one of: {', '.join(registry)}."
    raise bad_request(
        "unknown_agent",
        f"{place} names {problem} "
        + (choices if registry else "The operator has enabled no agents on this network."),
    )


def write_entries(agents: Registry) -> Json:
    """For a task to keep. The prose is left out, as a task has no use for it."""
    prose: Any = {"description": True, "inputs": {"__all__": {"description"}}}
    return Json(_ENTRIES.dump_json(dict(agents), exclude_defaults=True, exclude={"__all__": prose}))


def read_entries(entries: Json) -> Registry:
    """A later release may have stored fields that this one has no use for."""
    return _ENTRIES.validate_json(bytes(entries), extra="ignore")


def withdrawn_entry(agent_id: str) -> Agent:
    """For an agent that a format-1 task was sold with: its gates and replacements still hold."""
    entry = deployed_registry().get(agent_id) or Agent(url="https://gone.invalid/", max_price=0)
    return entry.model_copy(update={"enabled": False})


def read_file(path: Path) -> dict[str, Any]:
    try:
        entries = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RegistryError(f"{path} can't be read as JSON: {error}") from None
    if not isinstance(entries, dict):
        raise RegistryError(f"{path} must be a JSON object of agent ids and their entries.")
    return entries


def build_registry(patch: Mapping[str, Any]) -> Registry:
    """Every entry, offered or not, with `patch` laid over the built-in ones."""
    try:
        registry = _ENTRIES.validate_python(merge_patch(read_file(BUILTIN_FILE), patch))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise RegistryError("Bad registry entry. " + "; ".join(problems)) from None
    for agent_id, agent in registry.items():
        for place, other in _agents_named(agent):
            if other not in registry:
                raise RegistryError(
                    f"Bad registry entry. {agent_id}.{place}: no agent {other}. To withdraw an "
                    'agent that others refer to, set "enabled": false.'
                )
    return registry


def _agents_named(agent: Agent) -> Iterator[tuple[str, str]]:
    yield from ((f"gates.{other}", other) for other in agent.gates)
    for name, spec in agent.inputs.items():
        for index, source in enumerate(spec.sources or ()):
            root, *path = rawjson.tokens(source.pointer or source.fetch or "/")
            for other in filter(None, [source.after, root == "agents" and path[0]]):
                yield f"inputs.{name}.sources.{index}", str(other)


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386: objects merge, null deletes, and anything else replaces."""
    if not isinstance(patch, Mapping):
        return patch
    merged = dict(target) if isinstance(target, Mapping) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged
