"""The fields of a query, a body or a path, in any of the ways that sellers describe them.

{"properties": {"city": {"type": "string"}}, "required": ["city"]}    a JSON Schema
{"city": {"type": "string", "required": true}}                        a schema for each
{"city": "The city to look up"}  or  {"city": "string"}               words, in x402 v1
{"city": "Tokyo"}                                                     an example
"""

import math
import re
from typing import Any

from distill_pipeline.importing.loose import at, is_name, items, prose

Field = dict[str, Any]  # a registry input's keys, and perhaps "example", "guess" and "file"

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "object", "array")}
_TYPES |= {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPES |= {"dict": "object", "list": "array", "file": "file"}
_GUESSES = {str: "string", bool: "boolean", int: "number", float: "number"}
_GUESSES |= {dict: "object", list: "array"}
_KEYWORDS = {"type", "description", "required", "default", "example", "enum", "format"}
_SCHEMA_KEYWORDS = {"$schema", "additionalProperties", "title", *_KEYWORDS}
_TYPE_IN_WORDS = re.compile(r"(\w+)(\[\]|\?)?\s*($|[(,:-])")
_SAYS_REQUIRED = re.compile(r"^required\b|[(,]\s*required\s*[),]", re.IGNORECASE)
_CHOICES = 300


def read_fields(part: Any, in_words: bool = False) -> dict[str, Field]:
    """`in_words` is for a dialect whose strings may be descriptions, and not examples."""
    if isinstance(part, list):  # as OpenAPI lists parameters
        return {one["name"]: _declared(one, []) for one in part if is_name(at(one).get("name"))}
    if is_schema(part):
        return from_schema(part)
    return {
        name: _declared(value, []) if _describes(value) else _shown(value, in_words)
        for name, value in at(part).items()
    }


def is_schema(value: Any) -> bool:
    part = at(value)
    if "$ref" in part or part.get("type") == "array":
        return True
    if isinstance(part.get("properties"), dict):
        return all(isinstance(one, dict | bool) for one in part["properties"].values())
    return part.get("type") == "object" and part.keys() <= _SCHEMA_KEYWORDS


def from_schema(schema: Any, root: Any = None) -> dict[str, Field]:
    roots = [schema, root]
    whole = _resolved(schema, roots)
    fields: dict[str, Field] = {}
    for part in [whole, *(_resolved(one, roots) for one in items(whole.get("allOf")))]:
        fields |= {name: _declared(one, roots) for name, one in at(part, "properties").items()}
        for name in filter(is_name, items(part.get("required"))):
            fields.setdefault(name, {})["required"] = True
    return fields


def _resolved(value: Any, roots: list[Any]) -> dict[str, Any]:
    schema = at(value)
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#/"):
        targets = (at(root, *reference.split("/")[1:]) for root in roots)
        return next(filter(None, targets), {}) | schema
    return schema


def _describes(value: Any) -> bool:
    """Whether this is a field's schema, and not an example that happens to be an object."""
    value = at(value)
    if "type" in value and value.keys() & {"description", "required"} and value.keys() <= _KEYWORDS:
        return True
    if _type(value.get("type")) or value.keys() & {"$ref", "anyOf", "oneOf"}:
        return True
    return bool(value.keys() & {"description", "required", "enum"}) and value.keys() <= _KEYWORDS


def _type(declared: Any) -> str | None:
    names = [name for name in items(declared) or [declared] if name != "null"]
    return _TYPES.get(str(names[0]).lower()) if len(names) == 1 else None


def _declared(schema: Any, roots: list[Any]) -> Field:
    schema = _resolved(at(schema, "schema") | at(schema), roots)
    for union in ("anyOf", "oneOf", "allOf"):
        branches = [one for one in items(schema.get(union)) if at(one).get("type") != "null"]
        if len(branches) == 1:
            schema = _resolved(branches[0], roots) | schema
    kind = _type(schema.get("type"))
    field: Field = {"type": kind or "any", **_range(schema, kind)}
    if kind == "file" or schema.get("format") == "binary":
        field |= {"type": "any", "file": True}
    if schema.get("required") in (True, "true"):  # a list is about the field's own fields
        field["required"] = True
    if description := prose(schema.get("description")):
        field["description"] = description
    choices = [one for one in items(schema.get("enum")) or [schema.get("const")] if one is not None]
    # With a choice missing, a good input would be refused. So it is all of them or none.
    if 0 < len(choices) <= _CHOICES and all(type(one) is int or is_name(one) for one in choices):
        field |= {} if kind in ("array", "object") else {"enum": list(dict.fromkeys(choices))}
    examples = [schema.get("example"), *items(schema.get("examples")), schema.get("default")]
    if (example := next((one for one in examples if one is not None), None)) is not None:
        field["example"] = example
    return field


def _range(schema: dict[str, Any], kind: str | None) -> dict[str, int]:
    if kind not in ("integer", "number", "array"):
        return {}
    low, high = ("minItems", "maxItems") if kind == "array" else ("minimum", "maximum")
    ends = {"minimum": (schema.get(low), math.floor), "maximum": (schema.get(high), math.ceil)}
    limits = {end: widen(n) for end, (n, widen) in ends.items() if isinstance(n, int | float)}
    return limits if limits.get("minimum", -math.inf) <= limits.get("maximum", math.inf) else {}


def _shown(value: Any, in_words: bool) -> Field:
    if isinstance(value, str):
        named = _TYPE_IN_WORDS.match(value)
        kind = _TYPES.get(named[1]) if named and named[1] != "file" else None
        if (kind and (in_words or value == kind)) or (in_words and len(value.split()) > 2):
            field: Field = {"type": "array" if named and named[2] == "[]" else kind or "any"}
            field |= {"required": True} if _SAYS_REQUIRED.search(value) else {}
            return field | ({"description": prose(value)} if " " in value else {})
    return shown_by_example(value)


def shown_by_example(value: Any) -> Field:
    return {} if value is None else {"example": value, "guess": _GUESSES[type(value)]}
