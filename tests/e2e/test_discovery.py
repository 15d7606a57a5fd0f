"""The free routes, each checked against its standard's own schema or library."""

import json
import subprocess
import sys

import httpx
import jsonschema
import pytest
from a2a.types import AgentCard
from google.api import field_behavior_pb2
from google.protobuf.json_format import ParseDict
from openapi_spec_validator import OpenAPIV31SpecValidator
from x402.extensions.bazaar import validate_discovery_extension
from x402.extensions.payment_identifier import declare_payment_identifier_extension
from x402.mechanisms.evm.default_assets import get_default_asset

from pipeline_core.protocol.networks import NETWORKS
from tests.harness import proxy
from tests.harness.caller import TRACE, TRACE_FORGE


@pytest.fixture
def api(rig):
    with httpx.Client(base_url=rig.sandbox.api_url, trust_env=False, timeout=60) as client:
        yield client


def conforms(api, answer, path, method):
    document = api.get("/openapi.json").json()
    described = document["paths"][f"/entrypoints/pipeline/{path}"][method]["responses"]
    schema = described[str(answer.status_code)]["content"]["application/json"]["schema"]
    jsonschema.validate(answer.json(), {**schema, "components": document["components"]})


def test_openapi_is_valid_and_prices_invoke(api, rig):
    document = api.get("/openapi.json").json()
    OpenAPIV31SpecValidator(document).validate()

    assert document["servers"] == [{"url": rig.sandbox.api_url}]
    assert document["paths"]["/entrypoints/pipeline/invoke"]["post"]["x-payment-info"] == {
        "price": {"mode": "fixed", "currency": "USD", "amount": "0.03"},
        "protocols": [{"x402": {}}],
    }
    step = document["components"]["schemas"]["StepRequest"]["properties"]
    assert step["agent"]["examples"] == sorted(rig.market.agents)
    assert "enum" not in step["agent"]  # a published agent is as good


@pytest.mark.deep
def test_schemathesis_finds_no_500_and_no_undocumented_answer(api, rig, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_headers_conformance,response_schema_conformance"
    )
    url = rig.sandbox.api_url
    options = ["--url", url, "--checks", checks, "--seed", "1", "--max-examples", "60"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    operations = sum(map(len, api.get("/openapi.json").json()["paths"].values()))
    assert f"Tested: {operations - 1}\n" in run.stdout  # all but /openapi.json itself


def test_the_answers_that_take_a_payment_fit_openapi_too(api, rig, caller):
    payment = caller.sign(TRACE_FORGE)
    rig["forge"].on_paid(proxy.replying(400))
    accepted = caller.post(TRACE_FORGE, payment)
    task_id = accepted.json()["task_id"]

    conforms(api, caller.poll(task_id), "status/{task_id}", "get")
    assert caller.wait(task_id)["status"] == "partial"
    conforms(api, caller.poll(task_id), "status/{task_id}", "get")
    copy = payment | {"accepted": caller.sign()["accepted"]}
    refused = [caller.post(TRACE, sent) for sent in (payment, copy)]
    for answer in (accepted, *refused, caller.buy(TRACE, {"Prefer": "wait=20"})):
        conforms(api, answer, "invoke", "post")


def test_the_402_declares_a_bazaar_schema_and_the_payment_identifier(caller):
    terms = proxy.decode(caller.post(b"").headers["payment-required"])

    assert validate_discovery_extension(terms["extensions"]["bazaar"]).valid
    assert terms["extensions"]["payment-identifier"] == declare_payment_identifier_extension()
    assert len(terms["resource"]["description"]) <= 500  # Coinbase's facilitator refuses more
    example = terms["extensions"]["bazaar"]["info"]["input"]["body"]
    assert caller.post(example, route="quote").status_code == 200


def test_a_payment_that_echoes_the_402_leaves_room_in_the_gateways_header_limit(caller):
    payment = caller.sign(TRACE)
    assert payment["extensions"].keys() == {"bazaar", "payment-identifier"}
    assert len(proxy.encode(payment)) < 10_240 / 2


def test_well_known_x402_lists_a_route_that_answers_402(api):
    listing = api.get("/.well-known/x402").json()
    assert listing["version"] == 1
    assert [api.post(url).status_code for url in listing["resources"]] == [402]


def test_the_agent_card_is_valid_a2a_and_claims_no_a2a_transport(api):
    card = ParseDict(api.get("/.well-known/agent-card.json").json(), AgentCard())

    for message in (card, *card.skills, *card.supported_interfaces):
        present = {field.name for field, _ in message.ListFields()}
        for field in message.DESCRIPTOR.fields:
            behaviours = field.GetOptions().Extensions[field_behavior_pb2.field_behavior]
            assert field.name in present or field_behavior_pb2.REQUIRED not in behaviours
    [interface] = card.supported_interfaces
    assert interface.protocol_binding not in ("JSONRPC", "GRPC", "HTTP+JSON")
    assert not card.capabilities.streaming
    assert not card.capabilities.push_notifications


def test_the_registration_names_our_agent_id_and_only_endpoints_that_answer(api):
    registration = api.get("/.well-known/agent-registration.json").json()

    assert registration["type"].endswith("eip-8004#registration-v1")
    assert registration["registrations"] == [
        {
            "agentId": 54366,
            "agentRegistry": "eip155:8453:0x8004A169FB4a3325136EB29fA0ceB6D2e539a432",
        }
    ]
    paid, openapi, mcp = (service["endpoint"] for service in registration["services"])
    assert (api.post(paid).status_code, api.get(openapi).status_code) == (402, 200)
    assert api.post(mcp, json={"jsonrpc": "2.0", "id": 1, "method": "ping"}).json()["result"] == {}


def test_agents_lists_inputs_and_prices_and_no_urls(api, rig):
    answer = api.get("/entrypoints/pipeline/agents")
    agents = {agent["id"]: agent for agent in answer.json()["agents"]}

    prices = {name: agent["price"] for name, agent in agents.items()}
    built_in = {"forge": 20000, "refine": 20000, "shield": 5000, "trace": 10000}
    assert prices.keys() == rig.market.agents.keys()
    assert prices.items() >= built_in.items()
    assert agents["trace"]["inputs"]["log"]["required"]
    assert "127.0.0.1" not in answer.text


def test_a_quote_gives_the_price_and_where_each_input_comes_from(caller):
    quote = caller.post(TRACE_FORGE, route="quote").json()

    assert (quote["price"], [step["cost"] for step in quote["steps"]]) == (30000, [10000, 20000])
    assert quote["steps"][0]["inputs"]["log"] == "/payload/log"
    assert quote["steps"][1]["inputs"]["score"] == "/steps/0/output/forge_ready/suggested_score"
    assert "54366" in quote["warnings"][0]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/health", 200),
        ("GET", "/nowhere", 404),
        ("GET", "/entrypoints/pipeline/invoke", 405),
        ("DELETE", "/entrypoints/pipeline/status/x", 405),
        ("GET", "/entrypoints/pipeline/status/x", 404),
        ("POST", "/entrypoints/pipeline/quote", 400),
        ("POST", "/entrypoints/pipeline/invoke", 402),
    ],
)
def test_every_answer_is_json_that_a_browser_may_read(api, method, path, status):
    answer = api.request(method, path, headers={"Origin": "https://shop.example"})

    assert answer.status_code == status
    assert isinstance(json.loads(answer.content), dict)
    assert answer.headers["access-control-allow-origin"] == "*"
    assert "PAYMENT-REQUIRED" in answer.headers["access-control-expose-headers"]


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_each_networks_usdc_is_the_one_that_the_sdk_knows(network):
    asset = get_default_asset(network.id)
    ours = network.usdc, network.usdc_name, network.usdc_version
    assert (asset["asset"], asset["name"], asset["version"]) == ours
