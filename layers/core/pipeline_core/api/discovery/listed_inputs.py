"""A published workflow's inputs, as the Bazaar takes them: a schema and an example that fits it.

The Bazaar drops an entry that has a `$ref` or an `$id`, or whose example breaks its schema. So what
is listed may be looser than what invoke checks. This module loads jsonschema.
"""

import json
import re
from contextlib import suppress
from functools import lru_cache
from itertools import count, product
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from pydantic_core import to_json
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from pipeline_core.protocol.rawjson import Json
from pipeline_core.sales.schemas import with_defaults

Schema = dict[str, Any]

# The keywords that every dialect and validator reads alike.
_SHAPE = {"type", "properties", "required"}
_SUBSCHEMAS = {"items", "additionalProperties", "allOf", "anyOf", "oneOf"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}
_RULES = {"enum", "const", "default", "format", "pattern", "minItems", "maxItems", "uniqueItems"}
_CHECKED = _SHAPE | _SUBSCHEMAS | _BOUNDS | _RULES
_DETAIL = (_CHECKED | {"title", "description", "examples"}, _CHECKED, _SHAPE)  # most first
_QUALIFIED_BY = {"items": "prefixItems", "additionalProperties": "patternProperties"}
# Facilitators are also written in JavaScript and Go, which lack Python's groups and loose escapes.
_PORTABLE = re.compile(r"(?:\\[dDwWsSb^$\\.*+?()[\]{}|/]|\(\?:|\((?!\?)|[^\\(])*")
_REFERENCE = re.compile(rb'"\$(ref|id)":')
_MOST_REFERENCES = 100


@lru_cache(256)
def listed_inputs(inputs: Json, example: Json | None, room: int) -> tuple[Schema, Any]:
    """The most detailed pair that takes at most `room` bytes."""
    schemas = _ever_plainer(json.loads(inputs))
    given = [json.loads(with_defaults(example, inputs))] if example else []
    for sample, schema in product([*given, _made_up(schemas[0])], schemas):
        with suppress(SchemaError, ValueError):
            text = to_json([schema, sample], inf_nan_mode="null")
            if len(text) <= room and not _REFERENCE.search(text):
                return _reconciled(*json.loads(text))
    return {"type": "object"}, {}


def _ever_plainer(inputs: Schema) -> list[Schema]:
    schemas: list[Schema] = [_written_out(inputs, kept) | {"type": "object"} for kept in _DETAIL]
    fields = schemas[-1].get("properties", {})
    needed = {name: fields.get(name, {}) for name in _required(schemas[-1])}
    return [*schemas, schemas[-1] | {"properties": needed}]


def _written_out(root: Schema, keywords: set[str]) -> Schema:
    """With only those keywords, and each reference replaced by its target unless it recurs."""
    dialect, followed = specification_with(root.get("$schema", ""), DRAFT202012), count()

    def copy(node: Any, resolver: Any, within: tuple[int, ...]) -> Any:
        if isinstance(node, list):
            return [copy(one, resolver, within) for one in node]
        if not isinstance(node, dict):
            return node
        kept: Schema = {}
        if id(node) in within:
            return kept
        inside = resolver.in_subresource(dialect.create_resource(node)), (*within, id(node))
        if "$ref" in node and next(followed) < _MOST_REFERENCES:
            with suppress(Unresolvable):
                target = inside[0].lookup(node["$ref"])
                kept |= _as_object(copy(target.contents, target.resolver, inside[1]))
        for keyword, value in node.items():
            if keyword not in keywords or _QUALIFIED_BY.get(keyword) in node:
                continue
            if keyword == "properties":
                fields = {name: _as_object(copy(one, *inside)) for name, one in value.items()}
                kept[keyword] = kept.get(keyword, {}) | fields
            elif keyword in _SUBSCHEMAS:  # once they are looser, two branches may both match
                kept[keyword.replace("oneOf", "anyOf")] = copy(value, *inside)
            elif keyword != "pattern" or _PORTABLE.fullmatch(value):
                kept[keyword] = value
        return kept

    return _as_object(copy(root, Registry().resolver_with_root(dialect.create_resource(root)), ()))


def _made_up(schema: Any) -> Any:
    schema = _as_object(schema)
    if (kind := str(schema.get("type"))) == "object":
        fields = schema.get("properties", {})
        return {name: _made_up(fields.get(name)) for name in _required(schema)}
    given = [schema[keyword] for keyword in ("const", "default", "minimum") if keyword in schema]
    blanks = {"string": "example", "integer": 1, "number": 1, "boolean": True, "array": []}
    return [*schema.get("examples", ()), *given, *schema.get("enum", ()), blanks.get(kind)][0]


def _reconciled(schema: Schema, sample: Any) -> tuple[Schema, Any]:
    """Without the rules that the example breaks. Raises if that is not enough."""
    Draft202012Validator.check_schema(schema)
    for error in list(Draft202012Validator(schema).iter_errors(sample)):
        _as_object(error.schema).pop(str(error.validator), None)
    if not Draft202012Validator(schema).is_valid(sample):
        raise ValueError("The example does not fit.")
    return schema, sample


def _required(schema: Schema) -> list[str]:
    return names if isinstance(names := schema.get("required"), list) else []


def _as_object(schema: Any) -> Schema:
    return schema if isinstance(schema, dict) else {}
