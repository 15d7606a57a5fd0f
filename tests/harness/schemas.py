"""Schemas that an author may publish, and that are awkward to list. Each needs an input `n`."""


def needing(schema, **more):
    return {"properties": {"n": schema}, "required": ["n"], **more}


_TEXT = {"type": "string"}
_DOUBLING = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(40)}
SCHEMAS = {
    "$ref": needing({"$ref": "#/$defs/a"}, **{"$defs": {"a": _TEXT}}),
    "$ref at the top": {"$ref": "#/definitions/a", "definitions": {"a": needing(_TEXT)}},
    "$ref to itself": needing({"type": "array", "items": {"$ref": "#"}}),
    "$ref that doubles": needing(
        _TEXT | {"items": {"$ref": "#/$defs/d0"}}, **{"$defs": _DOUBLING | {"d40": {}}}
    ),
    "$ref to nowhere": needing(_TEXT | {"items": {"$ref": "other.json"}}),
    "$id": needing(_TEXT, **{"$id": "https://author.example/inputs"}),
    "$anchor": needing({"$ref": "#a"}, **{"$defs": {"a": _TEXT | {"$anchor": "a"}}}),
    "a field named $id": {"properties": {"n": _TEXT, "$id": _TEXT}, "required": ["n"]},
    "a default with a $ref": needing({"type": "object", "default": {"$ref": "elsewhere"}}),
    "pattern": needing(_TEXT | {"pattern": "^0x[0-9a-f]{40}$"}),
    "a pattern that only Python reads": needing(_TEXT | {"pattern": r"(?P<e>e)|\-"}),
    "minItems": needing({"type": "array", "minItems": 2, "uniqueItems": True, "items": _TEXT}),
    "a default that breaks a rule": needing({"type": "integer", "minimum": 5, "default": 0}),
    "several types": needing({"type": ["integer", "null"], "exclusiveMinimum": 10}),
    "oneOf": needing({"oneOf": [_TEXT | {"minLength": 30}, {"type": "integer"}]}),
    "true": needing(True),
    "false": needing(False),
    "keywords of other dialects": needing({"id": "n", "nullable": True}),
    "draft 4": needing(
        {"type": "number", "minimum": 1, "exclusiveMinimum": True},
        **{"$schema": "http://json-schema.org/draft-04/schema#"},
    ),
    "draft 7": needing(
        {"type": "array", "items": [_TEXT, {"$ref": "#nowhere"}]},
        **{"$schema": "http://json-schema.org/draft-07/schema#"},
    ),
    "a long enum": needing(_TEXT | {"enum": [f"choice {i}" for i in range(900)]}),
}
