"""A published workflow's inputs, as the Bazaar takes them: a schema and an example that fits it.

The Bazaar drops an entry that has a `$ref` or an `$id`, or whose example breaks its schema. So what
is listed may be looser than what invoke checks. This module loads jsonschema.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any, cast

from jsonschema import Draft202012Validator, SchemaError
from pydantic_core import to_json

from pipeline_core.api.schemas import NOTES, RULES, MergedSchema
from pipeline_core.language.schemas import with_defaults
from pipeline_core.protocol.rawjson import Json

Schema = dict[str, Any]

# Facilitators are also written in JavaScript and Go, which lack Python's groups and loose escapes.
_PORTABLE = re.compile(r"(?:\\[dDwWsSb^$\\.*+?()[\]{}|/]|\(\?:|\((?!\?)|[^\\(])*")
_REFERENCE = re.compile(rb'"\$(ref|id)":')


@lru_cache(256)
def listed_inputs(inputs: Json, example: Json | None, room: int) -> tuple[Schema, Any]:
    """The most detailed pair that takes at most `room` bytes."""
    schemas = _by_falling_detail(MergedSchema.of(inputs))
    given = [json.loads(with_defaults(example, inputs))] if example else []
    for sample, schema in product([*given, _example_for(schemas[0])], schemas):
        with suppress(SchemaError, ValueError):
            text = to_json([schema, sample], inf_nan_mode="null")
            if len(text) <= room and not _REFERENCE.search(text):
                return _without_broken_rules(*json.loads(text))
    return {"type": "object"}, {}


def _by_falling_detail(inputs: MergedSchema) -> list[Schema]:
    needed = {name: one for name, one in inputs.properties.items() if name in inputs.required}
    cuts = [(inputs, NOTES | RULES), (inputs, RULES), (inputs, set[str]())]
    cuts.append((replace(inputs, properties=needed), set()))
    return [_written_out(*cut) | {"type": "object"} for cut in cuts]


def _written_out(schema: MergedSchema, keywords: set[str]) -> Schema:
    kept = {name: json.loads(value) for name, value in schema.keywords.items() if name in keywords}
    if not _PORTABLE.fullmatch(kept.get("pattern", "")):
        del kept["pattern"]
    types = schema.type_names
    shape = {
        "type": types[0] if len(types) == 1 else types,
        "properties": {n: _written_out(one, keywords) for n, one in schema.properties.items()},
        "required": [name for name in schema.properties if name in schema.required],
    }
    for name, inner in (("items", schema.items), ("additionalProperties", schema.others)):
        if inner and keywords:
            shape[name] = _written_out(inner, keywords)
    return {name: value for name, value in shape.items() if value} | kept


def _example_for(schema: Schema) -> Any:
    if (kind := str(schema.get("type"))) == "object":
        return {n: _example_for(schema["properties"][n]) for n in schema.get("required", ())}
    given = [schema[keyword] for keyword in ("default", "minimum") if keyword in schema]
    blanks = {"string": "example", "integer": 1, "number": 1, "boolean": True, "array": []}
    return [*schema.get("examples", ()), *given, *schema.get("enum", ()), blanks.get(kind)][0]


def _without_broken_rules(schema: Schema, sample: Any) -> tuple[Schema, Any]:
    """Without the rules that the example breaks. Raises if that is not enough."""
    Draft202012Validator.check_schema(schema)
    for error in list(Draft202012Validator(schema).iter_errors(sample)):
        cast(Schema, error.schema).pop(str(error.validator), None)
    if not Draft202012Validator(schema).is_valid(sample):
        raise ValueError("The example does not fit.")
    return schema, sample
