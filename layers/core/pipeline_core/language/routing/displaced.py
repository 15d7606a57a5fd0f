"""When an output takes the place of a value in the caller's payload: a warning, or a failure."""

from contextlib import suppress
from itertools import islice

from pipeline_core.language.entries import Input, Source
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.routes import Displaced, Route, line_for
from pipeline_core.language.routing.scope import Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line, quoted
from pipeline_core.protocol.rawjson import Json

_NAMES_SHOWN = 5


def displaced_in_passing(scope: Scope) -> dict[str, Displaced]:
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


def note_displaced(route: Route, name: str, spec: Input, source: Source, scope: Scope) -> None:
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


def settle_displaced(route: Route, subject: str, scope: Scope, *, routed: bool) -> None:
    """Fail rather than guess which value is meant, unless the caller has chosen the output's.

    `route: true` chooses it. A list never said so, and is taken to for the operator's own agents.
    """
    planning = any(earlier.output is None for earlier in scope.earlier)
    for name, displaced in route.displaced.items():
        if all(giver.trusted if scope.in_list else routed for giver in displaced.by):
            continue
        choose = f"To send your own, {_remedy(name, displaced, scope)}"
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
            f"in place of your payload's. To send your own, {_remedy(name, displaced, scope)}."
        )
        (route.quote_warnings if planning else route.warnings).append(one_line(warning))


def _remedy(name: str, displaced: Displaced, scope: Scope) -> str:
    if scope.in_list:
        return f'wire it: "from": {{{quoted(name)}: {quoted(displaced.pointer)}}}'
    return f"add {line_for(name, displaced.pointer)} to its input"
