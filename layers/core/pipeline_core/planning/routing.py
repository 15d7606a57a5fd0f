"""Deciding what one step is sent. docs/routing.md gives the rules in prose."""

from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from pipeline_core.planning import inputs
from pipeline_core.planning.entries import Agent, Input, Source
from pipeline_core.planning.gates import check_gates
from pipeline_core.planning.scope import Found, Later, Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line, quoted
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import StepRequest

_NAMES_SHOWN = 5


@dataclass
class Route:
    fields: dict[str, Json | Later] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    downloads: dict[str, Json | Later] = field(default_factory=dict)  # field → its URL
    passes_through: bool = False
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # for a quote only: running settles them
    displaced: dict[str, str] = field(default_factory=dict)  # field → the caller's unused value

    @property
    def known(self) -> dict[str, Json]:
        return {name: value for name, value in self.fields.items() if isinstance(value, Json)}

    def put(self, name: str, found: Found, spec: Input | None) -> None:
        value = found.value
        if spec and isinstance(value, Json):
            try:
                value = inputs.fit(value, spec)
            except inputs.Unfit as unfit:
                message = f"{quoted(name)} {unfit} (it comes from {one_line(found.origin, 120)})"
                raise StepFailure("invalid_input", message) from None
        self.fields[name], self.origins[name] = value, found.origin


def route_step(step: StepRequest, agent: Agent, scope: Scope) -> Route:
    """For a step of a list."""
    paths = map(rawjson.tokens, step.pointers.values())
    check_gates(step.agent, agent, scope, {int(path[1]) for path in paths if path[0] == "steps"})
    route = fill_inputs(dict(_wired(step, scope)) or None, agent, scope)
    for name, pointer in islice(route.displaced.items(), 1):
        remedy = f'wire it: "from": {{{quoted(name)}: {quoted(pointer)}}}'
        warn_of_displaced(route, f"pipeline[{len(scope.earlier)}] ({step.agent})", remedy, scope)
    return route


def fill_inputs(given: Mapping[str, Found | None] | None, agent: Agent, scope: Scope) -> Route:
    """`given` is what the caller has set, if anything. A field that is None is left out."""
    route, wired = Route(), given or {}
    for name, found in wired.items():
        spec = agent.inputs.get(name)
        # For a typed field, null is how a caller says "leave this out".
        if found and not (found.value == b"null" and spec and spec.type != "any"):
            route.put(name, found, spec)
    for name, spec in agent.inputs.items():
        if name not in wired:
            _route_input(route, name, spec, agent, scope)
    _check_required(route, agent)
    if not route.origins and given is None:
        route.fields, route.passes_through = {**_everything(scope)}, True
        route.displaced = _displaced_in_passing(scope)
    if agent.protocol == "distill" or "session_id" in agent.inputs or "session_id" in route.fields:
        route.put("session_id", Found(rawjson.dump(scope.session_id), "session_id"), None)
    return route


def draws_on(
    given: Container[str] | None, agent: Agent, givers: Mapping[str, Agent], *, has_fields: bool
) -> bool:
    """Whether a gate or `fill_inputs` may read an output that one of `givers` gave."""
    if not agent.gates.keys().isdisjoint(givers):
        return True
    if given is None and not any(spec.required for spec in agent.inputs.values()):
        return True  # it may be passed everything
    replaced = {name for giver in givers.values() for name in giver.replaces}
    for source in open_sources(given or (), agent):
        root, name, *_ = [*path_of(source), "", ""]
        if source.after in givers or (root == "agents" and name in givers):
            return True
        if root == "fields" and (has_fields or name in replaced):
            return True
    return False


def open_sources(given: Container[str], agent: Agent) -> Iterator[Source]:
    """The sources of the inputs that the caller has not set."""
    for name, spec in agent.inputs.items():
        if name not in given:
            yield from _sources(name, spec)


def path_of(source: Source) -> list[str]:
    return rawjson.tokens(source.pointer or source.fetch or "")


def _sources(name: str, spec: Input) -> list[Source]:
    return spec.sources or [Source(pointer=rawjson.pointer("fields", name))]


def _everything(scope: Scope) -> Mapping[str, Json]:
    fields, last = scope.accumulated(), len(scope.earlier) - 1
    if (
        not fields
        and last >= 0
        and (output := scope.earlier[last].output)
        and output.kind != "object"
    ):
        name = scope.earlier[last].name
        remedy = f'use "input" to send {name}' if name else f"wire one from /steps/{last}/output"
        raise StepFailure("missing_input", f"the last output has no fields to pass on; {remedy}")
    return fields


def _displaced_in_passing(scope: Scope) -> dict[str, str]:
    """The payload's fields that an agent with no inputs gets, or may get, from an output."""
    if not scope.earlier:
        return {}
    own, passed = scope.payload.fields, scope.accumulated()
    pending = [step.agent.every_output for step in scope.earlier if step.output is None]
    coming = own if None in pending else {name for outputs in pending for name in outputs or ()}
    names = (
        name
        for name, value in own.items()
        if (name in coming or (name in passed and not _same(value, passed[name])))
        and name != "session_id"
        and value.kind != "null"
    )
    return {name: rawjson.pointer("payload", name) for name in islice(names, _NAMES_SHOWN)}


def _note_displaced(route: Route, name: str, spec: Input, source: Source, scope: Scope) -> None:
    """Record it if an output, and not the caller's own value, fills this input."""
    root, *path = rawjson.tokens(source.pointer or "/")
    if root not in ("fields", "agents") or name == "session_id":
        return
    pointer = rawjson.pointer("payload", *(path if root == "fields" else [name]))
    own = scope.find(pointer)
    if not own or not isinstance(own.value, Json) or own.value.kind == "null":
        return
    if own.origin == route.origins[name]:
        return
    with suppress(inputs.Unfit):
        sent = route.fields[name]
        if isinstance(sent, Json) and _same(inputs.fit(own.value, spec), sent):
            return
    route.displaced[name] = pointer


def _same(one: Json, other: Json) -> bool:
    return one == other or rawjson.canonical(one) == rawjson.canonical(other)


def warn_of_displaced(route: Route, subject: str, remedy: str, scope: Scope) -> None:
    planning = any(earlier.output is None for earlier in scope.earlier)
    names = ", ".join(map(quoted, islice(route.displaced, _NAMES_SHOWN)))
    warning = (
        f"{subject} {'may take' if planning else 'took'} {names} from an earlier step's output in "
        f"place of your payload's. To send your own, {remedy}."
    )
    (route.doubts if planning else route.warnings).append(one_line(warning))


def _wired(step: StepRequest, scope: Scope) -> Iterator[tuple[str, Found]]:
    for name, literal in step.literals.items():
        yield name, Found(literal, "input")
    for name, pointer in step.pointers.items():
        if (found := scope.find(pointer)) is None:
            message = f"{quoted(name)} is wired from {quoted(pointer)}, where there is nothing"
            raise StepFailure("pointer_not_found", message)
        yield name, found


def _route_input(route: Route, name: str, spec: Input, agent: Agent, scope: Scope) -> None:
    for source in _sources(name, spec):
        if (source.fetch and not agent.fetch) or not (found := _draw(source, scope)):
            continue
        if spec.required and found.value == b'""':
            continue
        if isinstance(found.value, Later) and found.value.doubtful and not source.fetch:
            route.put(name, found, spec)  # unless a later source is surer
            continue
        unsure = name in route.origins or isinstance(found.value, Later)
        if source.fetch:
            route.fields.pop(name, None)
            route.downloads[name] = found.value
            route.origins[name] = f"the URL at {found.origin}"
        else:
            route.put(name, found, spec)
            _note_displaced(route, name, spec, source, scope)
        if source.warning:
            shown = rawjson.text_of(found.value) if isinstance(found.value, Json) else None
            warning = source.warning.replace("{value}", one_line(shown or "", 80))
            (route.doubts if unsure else route.warnings).append(warning)
        return


def _draw(source: Source, scope: Scope) -> Found | None:
    if source.after and scope.latest(source.after) is None:
        return None
    if (pointer := source.pointer or source.fetch) is None:
        return Found(rawjson.dump(source.value), "default")
    found = scope.find(pointer)
    if found is None or isinstance(found.value, Later):
        return found
    value = None if found.value.kind == "null" else inputs.convert(found.value, source)
    return None if value is None else Found(value, found.origin)


def _check_required(route: Route, agent: Agent) -> None:
    missing = [
        quoted(name)
        for name, spec in agent.inputs.items()
        if spec.required and name not in route.origins
    ]
    if missing:
        raise StepFailure(
            "missing_input",
            f"nothing provides the required {' and '.join(missing)}; add "
            f"{'them' if missing[1:] else 'it'} to payload or to the step's input",
        )
