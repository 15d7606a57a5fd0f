"""Deciding what one step is sent. docs/routing.md gives the rules in prose."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from pipeline_core.language.entries import Agent, Input, Source
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.gates import check_gates
from pipeline_core.language.routing.scope import Found, Later, Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line, quoted
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import StepRequest

_NAMES_SHOWN = 5
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_KEY = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


@dataclass(frozen=True)
class Displaced:
    """A value in the payload that an output takes the place of, or may."""

    pointer: str
    by: Sequence[Agent] = ()  # whose field of the same name does so; none if a mapping does


@dataclass
class Route:
    fields: dict[str, Json | Later] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    downloads: dict[str, Json | Later] = field(default_factory=dict)  # field → its URL
    passes_through: bool = False
    warnings: list[str] = field(default_factory=list)
    quote_warnings: list[str] = field(default_factory=list)  # running settles them
    displaced: dict[str, Displaced] = field(default_factory=dict)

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
    given = dict(_wired(step, scope)) if step.is_wired else None
    route = fill_inputs(given, agent, scope, by_name=True)
    settle_displaced(
        route,
        f"pipeline[{len(scope.earlier)}] ({step.agent})",
        lambda name, pointer: f'wire it: "from": {{{quoted(name)}: {quoted(pointer)}}}',
        scope,
        may_displace=lambda giver: giver.trusted,
    )
    return route


def fill_inputs(
    given: Mapping[str, Found | None] | None, agent: Agent, scope: Scope, *, by_name: bool
) -> Route:
    """`given` is what the caller has set, if anything. A field that is None is left out.

    The registry's named mappings fill the rest, and so with `by_name` does any field that matches.
    """
    if given is None:
        check_declares_inputs(agent)
    route, wired = Route(), given or {}
    for name, found in wired.items():
        spec = agent.inputs.get(name)
        # For a typed field, null is how a caller says "leave this out".
        if found and not (found.value == b"null" and spec and spec.type != "any"):
            route.put(name, found, spec)
    for name, spec in agent.inputs.items():
        if name not in wired and name != "session_id":
            _route_input(route, name, spec, agent, scope, by_name)
    _check_required(route, agent, by_name)
    if not route.origins and given is None and agent.trusted:
        route.fields, route.passes_through = {**_everything(scope)}, True
        route.displaced = _displaced_in_passing(scope)
    asks = agent.inputs.get("session_id")
    takes = asks and (asks.required or by_name or agent.trusted)
    if takes or agent.protocol == "distill" or "session_id" in route.fields:
        route.put("session_id", Found(rawjson.dump(scope.session_id), "session_id"), None)
    return route


def check_declares_inputs(agent: Agent) -> None:
    """For a step with no input. Everything is passed on only to the operator's own agents."""
    if not (agent.trusted or agent.inputs):
        raise StepFailure(
            "missing_input",
            'this seller declares no inputs, so give the step an "input" with the fields to send, '
            'or "input": {} to send none',
        )


def draws_on(
    given: Container[str] | None,
    agent: Agent,
    givers: Mapping[str, Agent],
    *,
    by_name: bool,
) -> bool:
    """Whether a gate or `fill_inputs` may read an output that one of `givers` gave."""
    if not agent.gates.keys().isdisjoint(givers):
        return True
    if given is None and agent.trusted and not any(s.required for s in agent.inputs.values()):
        return True  # it may be passed everything
    replaced = {name for giver in givers.values() for name in giver.replaces}
    for source in open_sources(given or (), agent):
        root, name, *_ = [*path_of(source), "", ""]
        if source.after in givers or (root == "agents" and name in givers):
            return True
        if root == "fields" and (by_name or name in replaced):
            return True
    return False


def open_sources(given: Container[str], agent: Agent) -> Iterator[Source]:
    """The sources of the inputs that the caller has not set."""
    for name, spec in agent.inputs.items():
        if name not in given:
            yield from _sources(name, spec)


def path_of(source: Source) -> list[str]:
    return rawjson.tokens(source.pointer or source.fetch or "")


def line_for(name: str, pointer: str) -> str:
    """The line of a workflow step's input that sets a field from this place in the payload."""
    steps = (
        f"[{token}]" if token.isdecimal() else f".{_bare_or_quoted(token, _IDENTIFIER)}"
        for token in rawjson.tokens(pointer)[1:]
    )
    template = rawjson.dump(f"{{{{ payload{''.join(steps)} }}}}").decode()
    return one_line(f"{_bare_or_quoted(name, _KEY)}: {template}", 200)


def _bare_or_quoted(name: str, bare: re.Pattern[str]) -> str:
    return name if bare.fullmatch(name) else rawjson.dump(name).decode()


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


def _displaced_in_passing(scope: Scope) -> dict[str, Displaced]:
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
    return {
        name: Displaced(rawjson.pointer("payload", name)) for name in islice(names, _NAMES_SHOWN)
    }


def _note_displaced(route: Route, name: str, spec: Input, source: Source, scope: Scope) -> None:
    """Record it if an output, and not the caller's own value, fills this input."""
    root, *path = rawjson.tokens(source.pointer or "/")
    if root not in ("fields", "agents"):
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
    route.displaced[name] = Displaced(pointer, scope.givers(path[0]) if root == "fields" else ())


def _same(one: Json, other: Json) -> bool:
    return one == other or rawjson.canonical(one) == rawjson.canonical(other)


def settle_displaced(
    route: Route,
    subject: str,
    remedy: Callable[[str, str], str],
    scope: Scope,
    may_displace: Callable[[Agent], bool],
) -> None:
    """Fail rather than guess which value is meant, unless the caller has chosen the output's."""
    planning = any(earlier.output is None for earlier in scope.earlier)
    for name, displaced in route.displaced.items():
        if all(map(may_displace, displaced.by)):
            continue
        choose = f"To send your own, {remedy(name, displaced.pointer)}"
        if isinstance(route.fields[name], Json):
            origin = one_line(route.origins[name], 120)
            clash = f"{quoted(name)} has one value in your payload and another at {origin}"
            raise StepFailure("ambiguous_input", f"{clash}. {choose}")
        clash = f"an earlier step gives a {quoted(name)} that differs from your payload's"
        route.quote_warnings.append(one_line(f"{subject} will fail if {clash}. {choose}."))
        return
    for name, displaced in islice(route.displaced.items(), 1):
        names = ", ".join(map(quoted, islice(route.displaced, _NAMES_SHOWN)))
        warning = (
            f"{subject} {'may take' if planning else 'took'} {names} from an earlier step's output "
            f"in place of your payload's. To send your own, {remedy(name, displaced.pointer)}."
        )
        (route.quote_warnings if planning else route.warnings).append(one_line(warning))


def _wired(step: StepRequest, scope: Scope) -> Iterator[tuple[str, Found]]:
    for name, literal in step.literals.items():
        yield name, Found(literal, "input")
    for name, pointer in step.pointers.items():
        if (found := scope.find(pointer)) is None:
            message = f"{quoted(name)} is wired from {quoted(pointer)}, where there is nothing"
            raise StepFailure("pointer_not_found", message)
        yield name, found


def _route_input(
    route: Route, name: str, spec: Input, agent: Agent, scope: Scope, by_name: bool
) -> None:
    unused = None  # a value in the payload that only `by_name` would send
    for source in _sources(name, spec):
        if source.fetch and not agent.fetch:
            continue
        if source.after and scope.latest(source.after) is None:
            continue
        root, *path = path_of(source) or [""]
        if by_name or root not in ("payload", "fields"):
            found = _draw(source, spec, scope)
        else:
            found = _draw(source, spec, scope.replacing(path[:1]))
            if not (found or unused or source.fetch):
                unused = _draw(source, spec, replace(scope, earlier=()))
        if not found:
            continue
        if unused:
            raise StepFailure(
                "ambiguous_input",
                f"{quoted(name)} would not come from your payload, though that has one. "
                f"{_adding([line_for(name, unused.origin)])}",
            )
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
            (route.quote_warnings if unsure else route.warnings).append(warning)
        return


def _draw(source: Source, spec: Input, scope: Scope) -> Found | None:
    if (pointer := source.pointer or source.fetch) is None:
        return Found(rawjson.dump(source.value), "default")
    found = scope.find(pointer)
    if found is None or isinstance(found.value, Later):
        return found
    value = None if found.value.kind == "null" else inputs.convert(found.value, source)
    if value is None or (spec.required and value == b'""'):
        return None
    return Found(value, found.origin)


def _check_required(route: Route, agent: Agent, by_name: bool) -> None:
    missing = {
        name: spec
        for name, spec in agent.inputs.items()
        if spec.required and name not in route.origins and name != "session_id"
    }
    if not missing:
        return
    lack = f"nothing provides the required {' and '.join(map(quoted, missing))}"
    if by_name:
        remedy = f"add {'them' if len(missing) > 1 else 'it'} to payload or to the step's input"
        raise StepFailure("missing_input", f"{lack}; {remedy}")
    lines = [line_for(name, _usual_place(name, spec)) for name, spec in missing.items()]
    raise StepFailure("missing_input", f"{lack}. {_adding(lines)}")


def _usual_place(name: str, spec: Input) -> str:
    paths = (path_of(source) for source in _sources(name, spec) if source.pointer)
    path = next((path[1:] for path in paths if path[0] in ("payload", "fields")), [name])
    return rawjson.pointer("payload", *path)


def _adding(lines: Sequence[str]) -> str:
    return (
        f"Add {' and '.join(lines)} to the step's input, or set route: true to fill its other "
        "inputs by name"
    )
