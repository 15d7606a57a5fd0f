"""What our 402 says about the service, beyond its price.

Clients echo all this in their payment header, and the gateway allows 10,240 bytes of headers in
all. So it stays small, and does not grow with the registry.
"""

import json
from typing import Any

from x402.schemas.payments import ResourceInfo

from pipeline_core.api.gateway import PREFIX
from pipeline_core.infra.settings import Settings
from pipeline_core.protocol.publication import Publication

DESCRIPTION = (
    "One x402 payment buys a whole workflow of paid services. Name the agents and how they "
    "connect; Pipeline routes outputs into inputs and pays each agent."
)
EXAMPLE_REQUEST = {
    "pipeline": ["trace", "forge"],
    "payload": {"log": "[2026-06-02 10:00:01] fetch_data completed in 340ms. Status: OK"},
}
_EXAMPLE_ANSWER = {
    "task_id": "0b9e4c1a-7d52-4f0e-9a36-5c8d2e71b4f3",
    "status": "queued",
    "session_id": "6f2a9d84-31c7-4b5e-8e09-d47a1c3b62e5",
}
_ROOM_BYTES = 3500  # for a published workflow's schema and example
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def resource(settings: Settings) -> ResourceInfo:
    url = f"{settings.public_url}{PREFIX}/invoke"
    return ResourceInfo(url=url, description=DESCRIPTION, mime_type="application/json")


def resource_of(publication: Publication, settings: Settings) -> ResourceInfo:
    url = f"{settings.public_url}/entrypoints/{publication.name}/invoke"
    return ResourceInfo(url=url, description=publication.description, mime_type="application/json")


def extensions() -> dict[str, Any]:
    body = _object(
        [],
        pipeline={"type": "array", "minItems": 1, "items": {"type": ["string", "object"]}},
        workflow={"type": ["object", "string"]},
        resume={"type": "string"},
        payload={"type": "object"},
        session_id={"type": "string"},
        callback_url={"type": "string"},
        callback_secret={"type": "string"},
    )
    return _extensions(body, EXAMPLE_REQUEST, _EXAMPLE_ANSWER)


def extensions_of(publication: Publication) -> dict[str, Any]:
    schema = embeddable(publication.name, publication.inputs)
    examples = [*filter(None, [publication.example and json.loads(publication.example)])]
    answer = _EXAMPLE_ANSWER | {"status": "completed", "final_output": {}}
    for example in [*examples, _made_up(schema)]:
        if len(json.dumps([schema, example])) <= _ROOM_BYTES:
            return _extensions(schema, example, answer)
    return _extensions({"type": "object"}, {}, answer)


def embeddable(name: str, inputs: bytes) -> dict[str, Any]:
    """With an id of its own, a schema's references still hold inside another document."""
    identity = {"$id": f"urn:pipeline:workflow:{name}"} if b'"$ref"' in inputs else {}
    return {"type": "object", **identity, **json.loads(inputs)}


def _made_up(schema: Any) -> Any:
    """The Bazaar wants an example that fits the schema."""
    if not isinstance(schema, dict):
        return None
    if given := [*schema.get("examples", ()), *schema.get("enum", ())]:
        return given[0]
    if (kind := str(schema.get("type"))) == "object":
        fields = schema.get("properties", {})
        return {name: _made_up(fields.get(name)) for name in schema.get("required", ())}
    blanks = {"string": "example", "integer": 1, "number": 1, "boolean": True, "array": []}
    return schema.get("default", schema.get("minimum", blanks.get(kind)))


def _extensions(body: Any, example: Any, answer: Any) -> dict[str, Any]:
    return {"bazaar": _bazaar(body, example, answer), "payment-identifier": _payment_identifier()}


def _bazaar(body: Any, example: Any, example_answer: Any) -> dict[str, Any]:
    request = _object(
        ["type", "method", "bodyType", "body"],
        type={"type": "string", "const": "http"},
        method={"type": "string", "enum": ["POST"]},
        bodyType={"type": "string", "enum": ["json"]},
        body=body,
    )
    answer = _object(["type"], type={"type": "string"}, example={"type": "object"})
    return {
        "info": {
            "input": {
                "type": "http",
                "method": "POST",
                "bodyType": "json",
                "body": example,
            },
            "output": {"type": "json", "example": example_answer},
        },
        "schema": {"$schema": _DIALECT, **_object(["input"], input=request, output=answer)},
    }


def _payment_identifier() -> dict[str, Any]:
    identifier = {
        "type": "string",
        "minLength": 16,
        "maxLength": 128,
        "pattern": "^[a-zA-Z0-9_-]+$",
    }
    schema = _object(["required"], required={"type": "boolean"}, id=identifier)
    return {"info": {"required": False}, "schema": {"$schema": _DIALECT, **schema}}


def _object(needs: list[str], /, **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": needs}
