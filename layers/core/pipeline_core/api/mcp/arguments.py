"""StatusArguments a tool's arguments as their writer meant them.

Models send a blank for an argument that they don't use, and write values of any type as text. Only
what a schema describes is touched, so a caller's own data stays as it is.
"""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from pipeline_core.api.schemas import BLANKS, MergedSchema
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.rawjson import Json, text_of


def normalised(arguments: Json, schema: MergedSchema, may_be_empty: Set[str] = frozenset()) -> Json:
    """For the properties in `may_be_empty`, an empty array or object says something."""
    with suppress(_TooMany):
        return _Normaliser(may_be_empty).of(arguments, schema)
    return arguments


class _TooMany(Exception):
    """The check against the schema will refuse so many values, and say why."""


@dataclass(frozen=True)
class _Normaliser:
    may_be_empty: Set[str]
    values: Iterator[int] = field(default_factory=count)

    def of(self, value: Json, schema: MergedSchema) -> Json:
        if next(self.values) > limits.SCHEMA_CHECKS:
            raise _TooMany
        value = value if schema.allows(value) else _retyped(value, schema)
        if value.kind == "array" and schema.items:
            return rawjson.dump([self.of(item, schema.items) for item in rawjson.children(value)])
        if value.kind == "object" and (schema.properties or schema.others):
            return rawjson.dump(dict(self._fields(value, schema)))
        return value

    def _fields(self, given: Json, schema: MergedSchema) -> Iterator[tuple[str, Json]]:
        for alias, value in given.fields.items():
            name = schema.aliases.get(alias, alias)
            if inner := schema.properties.get(name):
                meant = self.of(value, inner)
                if not self._is_unused(name, meant, inner, name in schema.required):
                    yield name, meant
            else:
                yield name, self.of(value, schema.others) if schema.others else value

    def _is_unused(self, name: str, value: Json, schema: MergedSchema, required: bool) -> bool:
        if schema.allows(value) and (required or name in self.may_be_empty):
            return False
        return value in BLANKS or (
            value.kind == "object"
            and all(n in schema.properties and v in BLANKS for n, v in value.fields.items())
        )


def _retyped(value: Json, schema: MergedSchema) -> Json:
    """As it was, unless it is plainly a value of the right type."""
    if value.kind == "number" and "string" in schema.types:
        return rawjson.dump(value.decode())
    if text := (text_of(value) or "").strip():
        spelled = text.lower() if text.isalpha() else text
        with suppress(rawjson.InvalidJson):
            parsed = rawjson.parse(spelled.encode(errors="surrogatepass"))
            return parsed if schema.allows(parsed) or parsed in BLANKS else value
    return value
