"""A published workflow's 402, as the Bazaar and a stock client take it."""

import json

import pytest
from x402.extensions.bazaar import (
    extract_discovery_info,
    validate_discovery_extension,
    validate_discovery_extension_spec,
)
from x402.extensions.payment_identifier import declare_payment_identifier_extension
from x402.http import decode_payment_required_header, encode_payment_signature_header
from x402.schemas import PaymentPayload

from pipeline_core.api.discovery.bazaar import extensions
from pipeline_core.api.published import post_published
from pipeline_core.protocol.request import InvokeRequest
from tests.harness.assistant import Assistant
from tests.harness.proxy import decode
from tests.harness.schemas import SCHEMAS, needing
from tests.harness.world import answered


def challenge(world, name="echo", **file):
    Assistant(world).publish(name, **file)
    return answered(lambda: post_published(name, b"{ }", {}, {}, world.parts.post_invoke))


def echoed(world, challenge):
    required = decode_payment_required_header(challenge.headers["PAYMENT-REQUIRED"])
    return PaymentPayload(
        payload=decode(world.pay(challenge))["payload"],
        accepted=required.accepts[0],
        resource=required.resource,
        extensions=required.extensions,
    )


def listed(world, **file):
    """The schema and the example of an entry that the x402 SDK accepts."""
    payment = echoed(world, challenge(world, **file))
    entry = payment.extensions["bazaar"]
    assert validate_discovery_extension(entry).errors == []
    assert validate_discovery_extension_spec(entry).errors == []
    example = extract_discovery_info(payment, payment.accepted).discovery_info.input.body
    return entry["schema"]["properties"]["input"]["properties"]["body"], example


@pytest.mark.parametrize("inputs", SCHEMAS.values(), ids=SCHEMAS)
def test_any_schema_gives_a_valid_entry_that_names_its_input(world, inputs):
    schema, example = listed(world, inputs=inputs)
    assert ("n" in schema["properties"], schema["required"], "n" in example) == (True, ["n"], True)


def test_a_schema_that_its_example_fits_is_listed_whole_with_its_references_written_out(world):
    symbol = {"type": "string", "pattern": r"^[A-Z]{3}\d?$", "description": "A ticker"}
    inputs = needing({"$ref": "#/$defs/symbol"}, **{"$defs": {"symbol": symbol}})
    schema, example = listed(world, inputs=inputs, example={"n": "BTC"})
    assert (schema, example) == (needing(symbol, type="object"), {"n": "BTC"})


def test_an_example_is_shown_with_the_defaults_that_it_relies_on(world):
    inputs = {"properties": {"n": {}, "k": {"default": "usd"}}, "required": ["n", "k"]}
    schema, example = listed(world, inputs=inputs, example={"n": 1})
    assert (schema["required"], example) == (["n", "k"], {"n": 1, "k": "usd"})


def test_only_the_rule_that_a_made_up_example_breaks_is_left_out(world):
    schema, _ = listed(world, inputs=needing({"type": "string", "pattern": "^0x", "maxLength": 42}))
    assert schema["properties"]["n"] == {"type": "string", "maxLength": 42}


@pytest.mark.parametrize("fields", [1, 12, 25, 60, 2000])
@pytest.mark.parametrize("letter", ["a", '"', "語", "🦀"])
def test_the_echoed_payment_fits_the_gateways_limit(world, fields, letter):
    properties = {f"n{i}": {"type": "string", "description": letter * 5} for i in range(fields)}
    name = "w" * 48
    file = {"description": letter * 500, "inputs": {"properties": properties, "required": ["n0"]}}
    payment = echoed(world, challenge(world, name, **file))
    payment.payload["signature"] = "0x" + "ab" * 1536  # a passkey's, wrapped to deploy its wallet
    payment.accepted.extra["retrySecret"] = "s" * 43
    payment.extensions["payment-identifier"]["info"]["id"] = "i" * 128
    request_line = f"POST /entrypoints/{name}/invoke HTTP/1.1"
    a_browsers_headers = 1100

    header = f"PAYMENT-SIGNATURE: {encode_payment_signature_header(payment)}"
    assert len(request_line) + a_browsers_headers + len(header) < 10_240
    assert validate_discovery_extension(payment.extensions["bazaar"]).valid
    assert payment.resource.description.startswith(letter * 100)
    assert "n0" in json.dumps(payment.extensions["bazaar"]["schema"])


def test_invokes_own_entry_names_only_fields_of_a_request():
    """It is written by hand, since making a model's schema would slow each cold start."""
    body = extensions()["bazaar"]["schema"]["properties"]["input"]["properties"]["body"]
    assert body["properties"].keys() <= InvokeRequest.model_json_schema()["properties"].keys()


def test_the_payment_identifier_is_declared_as_the_x402_sdk_declares_it():
    assert extensions()["payment-identifier"] == declare_payment_identifier_extension()
