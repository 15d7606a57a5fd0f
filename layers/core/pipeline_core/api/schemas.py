"""The one reader of JSON Schemas, for the MCP tools and the Bazaar, which take only plain ones.

What is listed may be looser than the schema. A payload is still checked against the whole of it.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import count
from typing import Any
from urllib.parse import unquote

from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json, text_of

BLANKS = (b'""', b"[]", b"{}", b"null")
_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
_IN_WORDS = ("format", "pattern", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
NOTES = {"title", "description", "examples"}
RULES = {"default", "enum", "uniqueItems", *_IN_WORDS}.union(*_BOUNDS.values())
# References can loop, or double at each level. Past these, a value may be anything.
_DEEPEST, _MOST_PARTS = 16, 2000
_NOTHING = Json(b"[]")


@dataclass(frozen=True)
class MergedSchema:
    """What a schema allows at one place, with its references and choices merged."""

    types: frozenset[str] = frozenset(_TYPES)
    keywords: Mapping[str, Json] = field(default_factory=dict)
    properties: Mapping[str, "MergedSchema"] = field(default_factory=dict)
    choices: tuple[frozenset[str], ...] = (frozenset(),)  # the names that each choice requires
    items: "MergedSchema | None" = None
    others: "MergedSchema | None" = None  # for properties that it doesn't name

    @staticmethod
    def of(schema: Json) -> "MergedSchema":
        return _Reader(schema, count()).read(schema, ())

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset.intersection(*self.choices)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Each property's name, by the name that it is listed under."""
        aliases: dict[str, str] = {}
        for place, name in enumerate(self.properties):
            alias = re.sub(r"[^a-zA-Z0-9_.-]", "_", name)[:64]
            stem, numbers = alias[:50], count(place)
            while not alias or alias in aliases or (alias != name and alias in self.properties):
                alias = f"{stem}_{next(numbers)}"
            aliases[alias] = name
        return aliases

    @property
    def type_names(self) -> list[str]:
        """As a schema would give them: none if it allows any, and "number" covers "integer"."""
        types = self.types - {"integer"} if "number" in self.types else self.types
        return [] if self.types == _ANY.types else [name for name in _TYPES if name in types]

    def allows(self, value: Json) -> bool:
        """Going by its type alone."""
        return ("integer" if value.kind == "number" else value.kind) in self.types

    def listed(self) -> dict[str, Any]:
        """As an MCP tool's inputSchema, in the terms that every client and model API takes.

        One schema that they refuse loses all the tools. Between them, they refuse a choice at the
        top, `true`, `$ref`, a missing or listed `type`, an array without `items`, anything beside
        `anyOf`, an `enum` of other than strings, most other keywords, and odd property names.
        """
        return {"type": "object", "properties": {}} | self._listed_as("object", "")

    def _listed(self, note: str = "") -> dict[str, Any]:
        types = self.types - {"null", "integer" if "number" in self.types else "null"}
        if self.types == _ANY.types and (self.properties or self.items):
            types = frozenset(["object" if self.properties else "array"])
        first, *rest = [name for name in _TYPES if name in types] or ["string"]
        shown = self._listed_as(first, note)
        unsaid = {name: value for name, value in self.keywords.items() if name != "description"}
        others = [replace(self, keywords=unsaid)._listed_as(name, "") for name in rest]
        return {"anyOf": [shown, *others]} if others else shown

    def _listed_as(self, kind: str, note: str) -> dict[str, Any]:
        shown: dict[str, Any] = {"type": kind}
        words = [note, text_of(self.keywords.get("description"))]
        for name, value in self.keywords.items():
            if _is_portable(name, value, kind):
                shown[name] = value
            elif name in ("default", "enum", *_IN_WORDS) and value not in BLANKS:
                words.append(f"{name}: {value.decode()}.")
        if kind == "array":
            shown["items"] = (self.items or _ANY_BUT_ARRAY)._listed()
        if kind == "object" and self.properties:
            shown |= self._listed_properties()
            if len(self.choices) > 1 and self.required not in self.choices:
                sets = (" and ".join(sorted(names - self.required)) for names in self.choices)
                words.append(f"Give one of: {'; '.join(sets)}.")
        if description := " ".join(filter(None, words)):
            # Some clients' parsers refuse half of a surrogate pair.
            shown["description"] = description.encode(errors="replace").decode()
        return shown

    def _listed_properties(self) -> dict[str, Any]:
        properties = {
            alias: self.properties[name]._listed("" if alias == name else f'For "{name}".')
            for alias, name in self.aliases.items()
            if self.properties[name].types - {"null"}
        }
        required = [alias for alias in properties if self.aliases[alias] in self.required]
        return {"properties": properties} | ({"required": required} if required else {})


_ANY = MergedSchema()
_ANY_BUT_ARRAY = MergedSchema(_ANY.types - {"array"})  # or its own items would have no end


def add_shorthands(request: dict[str, Any], step: dict[str, Any], agent: dict[str, Any]) -> None:
    """To the properties of a request and of a step: what is read before the models see it."""
    request["workflow"]["anyOf"].append({"type": "string"})
    request["workflow"]["description"] = "The steps to run, or a ready-made workflow's name."
    request["pipeline"]["items"] = {"anyOf": [agent, request["pipeline"]["items"]]}
    several, one = step["agent"], step["agent"]["items"]
    one["anyOf"][0] = agent
    step["agent"] = {"description": several["description"], "anyOf": [*one["anyOf"], several]}


def _is_portable(keyword: str, value: Json, kind: str) -> bool:
    if keyword == "enum":
        return kind == "string" and value != _NOTHING and all(map(_is_word, _each(value)))
    if keyword not in ("default", *_BOUNDS.get(kind, ())):
        return False
    if value.kind == "number":
        counts = keyword != "default" or kind in ("integer", "number")
        return counts and abs(float(value)) < 2**53
    return keyword == "default" and value.kind == kind and (kind == "boolean" or _is_word(value))


def _is_word(value: Json) -> bool:
    return bool(text := text_of(value)) and str(text).isprintable()


@dataclass(frozen=True)
class _Reader:
    root: Json
    parts: Iterator[int]

    def read(self, schema: Json, within: tuple[Json, ...]) -> MergedSchema:
        if schema == b"false":
            return MergedSchema(frozenset())
        if schema in within or len(within) > _DEEPEST or next(self.parts) > _MOST_PARTS:
            return MergedSchema(_types_in(schema))
        fields, within = schema.fields, (*within, schema)
        parts = [self._own(schema, within)]
        if (link := text_of(fields.get("$ref")) or "").partition("/")[0] == "#":
            target = rawjson.find(self.root, rawjson.tokens(unquote(link)))
            parts += [self.read(target, within)] if target else []
        parts += (self.read(part, within) for part in _each(fields.get("allOf")))
        for keyword in ("anyOf", "oneOf"):
            if choices := [self.read(choice, within) for choice in _each(fields.get(keyword))]:
                parts.append(reduce(_either, choices))
        return reduce(_both, parts)

    def _own(self, schema: Json, within: tuple[Json, ...]) -> MergedSchema:
        def inner(keyword: str, unless: str) -> MergedSchema | None:
            found = None if unless in fields else fields.get(keyword)
            return self.read(found, within) if found and found.fields else None

        fields = schema.fields
        keywords = {name: value for name, value in fields.items() if name in NOTES or name in RULES}
        if "const" in fields:
            keywords["enum"] = rawjson.dump([fields["const"]])
        declared = fields.get("properties", _NOTHING).fields
        properties = {name: self.read(one, within) for name, one in declared.items()}
        required = [*filter(None, map(text_of, _each(fields.get("required"))))]
        return MergedSchema(
            _types_in(schema),
            keywords,
            properties | {name: _ANY for name in required if name not in properties},
            (frozenset(required),),
            inner("items", unless="prefixItems"),
            inner("additionalProperties", unless="patternProperties"),
        )


def _types_in(schema: Json) -> frozenset[str]:
    fields = schema.fields
    named = {text_of(one) or "" for one in [fields.get("type"), *_each(fields.get("type"))]}
    values = [fields["const"]] if "const" in fields else _each(fields.get("enum"))
    types = named & _ANY.types or {value.kind for value in values} or {*_TYPES}
    return frozenset(types | ({"integer"} if "number" in types else set()))


def _each(array: Json | None) -> list[Json]:
    return [*rawjson.children(array)] if array and array.kind == "array" else []


def _both(one: MergedSchema, other: MergedSchema) -> MergedSchema:
    def merged(a: MergedSchema | None, b: MergedSchema | None) -> MergedSchema | None:
        return _both(a, b) if a and b else a or b

    shared = {n: _both(p, other.properties[n]) for n, p in _shared(one, other).items()}
    few, many = sorted([one, other], key=lambda schema: len(schema.choices))
    return MergedSchema(
        one.types & other.types,
        {**other.keywords, **one.keywords},
        {**one.properties, **other.properties, **shared},
        tuple(names | few.required for names in many.choices),
        merged(one.items, other.items),
        merged(one.others, other.others),
    )


def _either(one: MergedSchema, other: MergedSchema) -> MergedSchema:
    def merged(a: MergedSchema | None, b: MergedSchema | None) -> MergedSchema | None:
        return _either(a, b) if a and b else None

    types = one.types | other.types
    for kept, void in [(one, other), (other, one)]:
        if void.types <= {"null"}:
            return replace(kept, types=types)
    keywords = {n: value for n, value in one.keywords.items() if other.keywords.get(n) == value}
    if "enum" in one.keywords and "enum" in other.keywords:
        values = _each(one.keywords["enum"]) + _each(other.keywords["enum"])
        keywords["enum"] = rawjson.dump([*dict.fromkeys(values)])
    objects = [side for side in (one, other) if "object" in side.types] or [_ANY]
    arrays = [side for side in (one, other) if "array" in side.types] or [_ANY]
    shared = {n: _either(p, other.properties[n]) for n, p in _shared(one, other).items()}
    return MergedSchema(
        types,
        keywords,
        {**one.properties, **other.properties, **shared},
        tuple(dict.fromkeys(names for side in objects for names in side.choices)),
        reduce(merged, [side.items for side in arrays]),
        reduce(merged, [side.others for side in objects]),
    )


def _shared(one: MergedSchema, other: MergedSchema) -> dict[str, MergedSchema]:
    return {name: inner for name, inner in one.properties.items() if name in other.properties}
