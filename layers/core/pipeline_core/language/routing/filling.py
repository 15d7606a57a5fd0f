"""Filling an agent's inputs from what a step can see. docs/routing.md gives the rules in prose."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from pipeline_core.language.entries import Agent, Input, Source
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.displaced import displaced_in_passing, note_displaced
from pipeline_core.language.routing.routes import Route, line_for
from pipeline_core.language.routing.scope import Found, Later, Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line, quoted
from pipeline_core.protocol.rawjson import Json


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
        route.displaced = displaced_in_passing(scope)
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


def _sources(name: str, spec: Input) -> list[Source]:
    return spec.sources or [Source(pointer=rawjson.pointer("fields", name))]


def _everything(scope: Scope) -> Mapping[str, Json]:
    fields, last = scope.accumulated(), scope.earlier[-1] if scope.earlier else None
    if not fields and last and last.output and last.output.kind != "object":
        remedy = f'use "input" to send {last.name}'
        if scope.in_list:
            remedy = f"wire one from /steps/{last.name}/output"
        raise StepFailure("missing_input", f"the last output has no fields to pass on; {remedy}")
    return fields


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
            note_displaced(route, name, spec, source, scope)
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
