"""Holding a payload to a published workflow's JSON Schema.

jsonschema is slow to import, so only a request for such a workflow loads this module.
"""

import json
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import bad_request, one_line
from pipeline_core.protocol.rawjson import Json

_ERRORS_WEIGHED = 20


def check_schema(inputs: Json) -> None:
    schema = json.loads(inputs)
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        message = f"inputs{error.json_path[1:]} is not valid JSON Schema: {error.message}"
        raise bad_request("invalid_schema", f"{one_line(message)}.") from None
    if schema.get("type", "object") != "object":
        raise bad_request(
            "invalid_schema", 'inputs describes the payload, so its type is "object".'
        )


def fit_payload(payload: Json, inputs: Json) -> Json:
    """The payload, with the defaults of the fields that it leaves out. Raises `Rejection`."""
    declared = inputs.fields.get("properties", Json(b"{}")).fields
    defaults = {n: s.fields["default"] for n, s in declared.items() if "default" in s.fields}
    if defaults.keys() - payload.fields.keys():
        payload = rawjson.dump({**defaults, **payload.fields})
    schema = json.loads(inputs)
    # With a registry of our own, a $ref is never fetched.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        errors = validator.iter_errors(json.loads(payload, parse_int=_number))
        error = best_match(islice(errors, _ERRORS_WEIGHED))
    except Unresolvable:
        raise bad_request("invalid_schema", "inputs has a $ref that leads outside it.") from None
    if error is None:
        return payload
    reason = error.message
    if len(shown := repr(error.instance)) > 60:
        reason = reason.replace(shown, "it", 1)
    message = f"payload{error.json_path[1:]} does not fit this workflow's inputs: {reason}"
    raise bad_request("invalid_payload", f"{one_line(message)}.")


def _number(digits: str) -> Any:
    return int(digits) if len(digits) < 300 else float(digits)  # int() refuses a very long one
