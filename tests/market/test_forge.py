"""The stack's own Forge."""

import base64
import json
from io import BytesIO

import pytest
from eth_abi import decode
from eth_utils import keccak
from werkzeug import Request

from pipeline_core.infra import aws
from pipeline_core.language.registry import build_registry, offered, with_forge_mode
from pipeline_core.market.builtin.feedback import Feedback
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.networks import BASE, BASE_SEPOLIA
from tests.harness.caller import TRACE_FORGE
from tests.harness.parties import reply
from tests.harness.taps import stand_in
from tests.harness.world import CALLER

TYPES = ["uint256", "int128", "uint8", "string", "string", "string", "string", "bytes32"]
FIELDS = {"agent_id": "6482", "task": "x402_execution", "tx_hash": "0xabc", "score": 100}


def open_forge(world, **parameters):
    world.deploy(**parameters)
    patch = with_forge_mode(world.entries, "builtin")
    world.parts.registry = offered(build_registry(patch), BASE.id)


def arguments_of(output):
    calldata = bytes.fromhex(output["contract_payload"][2:])
    assert calldata[:4].hex() == "3c036a7e"
    return decode(TYPES, calldata[4:])


def test_the_calldata_is_word_for_word_what_forges_own_server_made():
    """For this input, with this URI and hash, its calldata had the keccak-256 below."""
    uri = "ipfs://QmMockc091b33bab223b7ec267f6445e71df87a156eba1"
    hashed = bytes.fromhex("ade187ca41dfa42cb4e66133b1038c6256458ad7a4724079fdc642eb6f23338d")
    recorded = "06f0d3f7d381fef5df4913a168f365f64f8cbf61232120ae504f9cf3b557f9b0"
    feedback = Feedback.of(rawjson.dump(FIELDS | {"success": True}).fields, BASE, CALLER.address, 0)
    assert keccak(feedback.calldata(uri, hashed)).hex() == recorded


def test_trace_then_forge_completes_with_a_data_uri_and_no_forge_server(world):
    stand_in(world, "trace")
    open_forge(world)
    status = world.run(TRACE_FORGE)
    output = status["final_output"]
    *head, uri, hashed = arguments_of(output)
    document = base64.b64decode(uri.removeprefix("data:application/json;base64,"))

    assert head == [54366, 100, 0, "x402_execution", "execution_success", "distill-middleware-v1"]
    assert f"0x{hashed.hex()}" == output["feedback_hash"] == f"0x{keccak(document).hex()}"
    assert list(json.loads(document)) == sorted(json.loads(document))
    assert json.loads(document)["clientAddress"] == f"eip155:8453:{CALLER.address}"
    assert (output["ipfs_uri"], output["ready_to_sign"]) == (None, True)
    assert "no Pinata key" in status["warnings"][-1]
    assert (status["steps"][1]["payment"], world.profit) == (None, 20000)


def test_it_costs_a_workflow_nothing_and_cuts_its_tag_as_javascript_does(world):
    open_forge(world)
    task = "🎉" * 16 + "and more"
    status = world.run({"workflow": {"steps": ["forge"]}, "payload": FIELDS | {"task": task}})
    assert (arguments_of(status["final_output"])[3], world.spent) == ("🎉" * 16, 3000)


def test_a_document_too_large_for_the_chain_fails_its_step(world):
    open_forge(world)
    status = world.run({"pipeline": ["forge"], "payload": FIELDS | {"tx_hash": "0" * 9000}})
    assert "limit of 8,000 bytes" in status["error"]


@pytest.fixture
def pinata(world, monkeypatch):
    def upload(_url, headers, body):
        request = Request.from_values(
            method="POST", input_stream=BytesIO(body), content_type=headers["Content-Type"]
        )
        assert (headers["Authorization"], request.form["network"]) == ("Bearer jwt", "public")
        upload.files.append(request.files["file"].read())
        return upload.answers.pop(0)

    upload.files, world.internet["uploads.pinata.cloud"] = [], upload
    monkeypatch.setattr(aws, "secret", lambda _: "jwt")
    open_forge(world)
    world.parts.settings = world.parts.settings.model_copy(update={"pinata_secret_arn": "arn"})
    return upload


def test_with_a_key_it_pins_the_very_bytes_that_it_hashed(world, pinata):
    pinata.answers = [reply(503), reply(200, {"data": {"cid": "bafy1"}})]
    status = world.run({"pipeline": ["forge"], "payload": FIELDS | {"success": True}})

    assert (status["final_output"]["ipfs_uri"], status["warnings"]) == ("ipfs://bafy1", [])
    assert arguments_of(status["final_output"])[6:] == ("ipfs://bafy1", keccak(pinata.files[-1]))


def test_a_refusal_from_pinata_leaves_a_proof_that_can_still_be_signed(world, pinata):
    pinata.answers = [reply(401, {"error": "bad key"})]
    status = world.run({"pipeline": ["forge"], "payload": FIELDS})
    assert (status["status"], status["final_output"]["ipfs_uri"]) == ("completed", None)
    assert "Pinata did not take it" in status["warnings"][-1]


@pytest.mark.parametrize(
    ("own", "mode", "builtin", "price"),
    [
        ({}, "builtin", "forge", 0),
        ({}, "remote", None, 20000),
        ({"url": "https://forge.example/"}, "builtin", None, 20000),
    ],
)
def test_an_operators_own_url_wins(own, mode, builtin, price):
    registry = build_registry(with_forge_mode({"forge": own}, mode))
    assert (registry["forge"].builtin, registry["forge"].max_price) == (builtin, price)
    assert ("forge" in offered(registry, BASE_SEPOLIA.id)) == bool(builtin)


def test_half_a_character_after_the_tag_does_not_fail_a_task_that_was_sold(world):
    open_forge(world)
    payload = FIELDS | {"task": "t" * 40 + "\ud83d", "tx_hash": "\udc00"}
    status = world.run({"pipeline": ["forge"], "payload": payload})

    assert status["status"] == "completed"
    assert arguments_of(status["final_output"])[3] == "t" * 32
