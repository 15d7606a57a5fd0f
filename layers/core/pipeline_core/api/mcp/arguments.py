"""Reading a tool's arguments as their writer meant them.

Models send a blank for an argument that they don't use, and write values of any type as text. Only
what a schema describes is touched, so a caller's own data stays as it is.
"""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from pipeline_core.api.mcp.schemas import BLANKS, Outline
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.rawjson import Json, text_of


def as_meant(arguments: Json, outline: Outline, may_be_empty: Set[str] = frozenset()) -> Json:
    """For the properties in `may_be_empty`, an empty array or object says something."""
    with suppress(_TooMany):
        return _Reading(may_be_empty).of(arguments, outline)
    return arguments


class _TooMany(Exception):
    """The check against the schema will refuse so many values, and say why."""


@dataclass(frozen=True)
class _Reading:
    may_be_empty: Set[str]
    values: Iterator[int] = field(default_factory=count)

    def of(self, value: Json, outline: Outline) -> Json:
        if next(self.values) > limits.SCHEMA_CHECKS:
            raise _TooMany
        value = value if outline.allows(value) else _retyped(value, outline)
        if value.kind == "array" and outline.items:
            return rawjson.dump([self.of(item, outline.items) for item in rawjson.children(value)])
        if value.kind == "object" and (outline.properties or outline.others):
            return rawjson.dump(dict(self._fields(value, outline)))
        return value

    def _fields(self, given: Json, outline: Outline) -> Iterator[tuple[str, Json]]:
        for alias, value in given.fields.items():
            name = outline.aliases.get(alias, alias)
            if inner := outline.properties.get(name):
                meant = self.of(value, inner)
                if not self._is_unused(name, meant, inner, name in outline.required):
                    yield name, meant
            else:
                yield name, self.of(value, outline.others) if outline.others else value

    def _is_unused(self, name: str, value: Json, outline: Outline, required: bool) -> bool:
        if outline.allows(value) and (required or name in self.may_be_empty):
            return False
        return value in BLANKS or (
            value.kind == "object"
            and all(n in outline.properties and v in BLANKS for n, v in value.fields.items())
        )


def _retyped(value: Json, outline: Outline) -> Json:
    """As it was, unless it is plainly a value of the right type."""
    if value.kind == "number" and "string" in outline.types:
        return rawjson.dump(value.decode())
    if text := (text_of(value) or "").strip():
        spelled = text.lower() if text.isalpha() else text
        with suppress(rawjson.InvalidJson):
            parsed = rawjson.parse(spelled.encode(errors="surrogatepass"))
            return parsed if outline.allows(parsed) or parsed in BLANKS else value
    return value
