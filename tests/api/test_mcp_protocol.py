"""POST /mcp as a JSON-RPC endpoint, and the tools that it lists."""

import base64
import json
import re

import pytest
from jsonschema import Draft202012Validator, validate

from pipeline_core.api.mcp import tools as mcp_tools
from pipeline_core.protocol.errors import Rejection
from tests.harness.assistant import Assistant

STATELESS = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}


@pytest.fixture
def assistant(world):
    return Assistant(world)


def tools(assistant):
    return {tool["name"]: tool for tool in assistant.ask("tools/list").json["result"]["tools"]}


def mirrored(method, **more):
    return {"mcp_protocol_version": "2026-07-28", "mcp_method": method, **more}


def test_initialize_agrees_to_a_known_version_and_offers_its_latest_for_any_other(assistant):
    for asked, agreed in {"2025-03-26": "2025-03-26", "2031-01-01": "2025-11-25"}.items():
        result = assistant.ask("initialize", {"protocolVersion": asked}).json["result"]
        assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})


def test_only_a_stateless_client_is_sent_the_fields_of_its_version(assistant):
    found, listed = (
        assistant.ask(method, STATELESS, **mirrored(method)).json["result"]
        for method in ("server/discover", "tools/list")
    )
    assert "2026-07-28" in found["supportedVersions"]
    for result in (found, listed):
        assert result.keys() >= {"resultType", "ttlMs", "cacheScope"}
    assert assistant.ask("ping").json == {"jsonrpc": "2.0", "id": 7, "result": {}}


def test_an_id_comes_back_as_it_was_written(assistant):
    answer = assistant.post(b'{"jsonrpc":"2.0","id":12345678901234567890.0,"method":"ping"}')
    assert '"id":12345678901234567890.0,' in answer.text


def test_a_notification_is_accepted_and_buys_nothing(assistant, world):
    body = {"pipeline": ["a"]}
    meta = {"x402/payment": assistant.sign("run", body)}
    paid = {"method": "tools/call", "params": {"name": "run", "arguments": body, "_meta": meta}}
    for message in ({"method": "notifications/initialized"}, {"id": 1, "result": {}}, paid):
        answer = assistant.post({"jsonrpc": "2.0", **message})
        assert (answer.status, answer.text) == (202, "")
    assert world.spent == 0


def test_a_malformed_message_gets_its_json_rpc_error(assistant):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    call = ping | {"method": "tools/call"}
    for message, expected in [
        (b"", (400, -32700)),
        (b"[" * 5000, (400, -32700)),
        ([ping], (400, -32600)),
        (ping | {"jsonrpc": "1.0"}, (400, -32600)),
        (ping | {"method": 4}, (400, -32600)),
        (ping | {"id": None}, (400, -32600)),
        (ping | {"method": "prompts/list"}, (200, -32601)),
        (ping | {"params": [1]}, (200, -32602)),
        (call, (200, -32602)),
        (call | {"params": {"name": "run", "arguments": [1]}}, (200, -32602)),
    ]:
        answer = assistant.post(message)
        assert (answer.status, answer.json["error"]["code"]) == expected, message
    answer = assistant.ask("prompts/list", STATELESS, **mirrored("prompts/list"))
    assert (answer.status, answer.json["error"]["code"]) == (404, -32601)


def test_a_version_that_is_not_served_is_answered_with_those_that_are(assistant):
    answer = assistant.ask("ping", mcp_protocol_version="2031-01-01")
    error = answer.json["error"]
    assert (answer.status, error["code"], error["data"]["requested"]) == (400, -32022, "2031-01-01")
    assert "2025-11-25" in error["data"]["supported"]


def mismatched(answer):
    return (answer.status, answer.json.get("error", {}).get("code")) == (400, -32020)


def test_a_stateless_request_needs_each_header_to_say_what_its_body_does(assistant):
    params, headers = {"name": "status", **STATELESS}, mirrored("tools/call", mcp_name="status")
    assert assistant.ask("tools/call", params, **headers).status == 200
    assert mismatched(assistant.ask("tools/call", {"name": "status"}, **headers))
    for name in headers:
        others = {other: value for other, value in headers.items() if other != name}
        for wrong in ({}, {name: "2025-11-25"}):
            assert mismatched(assistant.ask("tools/call", params, **others, **wrong))


def test_an_earlier_client_needs_no_headers_but_may_not_send_false_ones(assistant):
    assert assistant.ask("tools/call", {"name": "status"}).status == 200
    assert mismatched(assistant.ask("tools/call", {"name": " run"}, mcp_name="status"))
    assert mismatched(assistant.ask("initialize", mcp_method="ping"))


def test_a_name_in_base64_is_compared_as_its_text(assistant):
    def ask(name, header):
        headers = mirrored("tools/call", mcp_name=f"=?base64?{header}?=")
        return assistant.ask("tools/call", {"name": name, **STATELESS}, **headers)

    for name in ("status", " status", "état"):
        assert ask(name, base64.b64encode(name.encode()).decode()).status == 200
        for header in ("cnVu", "c3RhdHVz!", "/w==", "é"):
            assert mismatched(ask(name, header))


@pytest.mark.parametrize(
    ("url", "foreign"), [("https://pipeline.example", 200), ("http://127.0.0.1:8402", 403)]
)
def test_a_page_that_could_have_rebound_its_name_is_forbidden(world, url, foreign):
    world.parts.settings = world.parts.settings.model_copy(update={"public_url": url})
    assistant = Assistant(world)
    allowed = [url, "http://localhost:6274", "http://[::1]:1", "vscode-webview://a"]
    forbidden = ["http://app.example:8402", "http://localhost.app.example", "null", "http://["]
    expected = dict.fromkeys(allowed, 200) | dict.fromkeys(forbidden, 403)
    expected["https://app.example"] = foreign

    assert {one: assistant.ask("ping", origin=one).status for one in expected} == expected
    refused = assistant.post({"jsonrpc": "2.0", "method": "notifications/x"}, origin="null")
    assert (refused.status, [*refused.json]) == (403, ["jsonrpc", "error"])


def test_an_unknown_tool_is_answered_with_the_nearest(assistant):
    assistant.publish("research")
    for name, hint in {"reserch": '"research"', "qoute": '"quote"', "zzz": "step of run"}.items():
        error = assistant.ask("tools/call", {"name": name}).json["error"]
        assert (error["code"], hint in error["message"]) == (-32602, True)


def test_each_published_workflow_is_a_tool_with_its_schema_and_price(assistant):
    assistant.publish(example={"n": 4})
    listed = tools(assistant)

    assert [*listed] == ["search_agents", "quote", "run", "status", "cancel", "echo"]
    assert listed["echo"]["inputSchema"]["required"] == ["n"]
    assert 'Example: {"n":4}\n\nPaid: at most 0.00925 USDC' in listed["echo"]["description"]
    for tool in listed.values():
        Draft202012Validator.check_schema(tool["inputSchema"])
        assert (tool["inputSchema"]["type"], "outputSchema" in tool) == ("object", False)


def test_no_workflow_can_take_the_name_of_a_tool(assistant):
    for name in tools(assistant):
        with pytest.raises(Rejection, match="can't be a workflow's name"):
            assistant.publish(name)


def test_a_long_list_of_tools_comes_in_pages(assistant, monkeypatch):
    monkeypatch.setattr(mcp_tools, "_LISTING_BYTES", 10)
    for name in ("x", "y"):
        assistant.publish(name)
    first = assistant.ask("tools/list").json["result"]
    second = assistant.ask("tools/list", {"cursor": first["nextCursor"]}).json["result"]

    assert first["tools"][-1]["name"] == "x"
    assert ([tool["name"] for tool in second["tools"]], [*second]) == (["y"], ["tools"])


def test_the_examples_in_runs_description_fit_its_schema_and_can_be_bought(assistant, world):
    world.add_seller("search", work=lambda _: {"results": [{"url": "u"}] * 5})
    world.add_seller("scrape", work=lambda given: {"title": given["url"]})
    run = tools(assistant)["run"]
    written = re.findall(r'\{"workflow.*', run["description"].replace("AGENT_ID", "scrape"))

    outputs = []
    for example in map(json.loads, written):
        validate(example, run["inputSchema"])
        outputs.append(assistant.buy("run", example).json["final_output"])
    assert outputs == [{"title": "https://example.com"}, {"titles": ["u"] * 3}]
