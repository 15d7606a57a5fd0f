"""/mcp and `pipeline mcp` on the sandbox, through the official clients."""

import asyncio
import json
import math
import os
import re
import signal
import subprocess

import httpx
import pytest

from distill_pipeline.sandbox.market.samples.corpus import PAGES
from tests.harness import proxy
from tests.harness.command import PIPELINE, PROJECT, started
from tests.harness.mcp_clients import ended, over_http, over_stdio, read

SEARCH_PRICE = 3000 + 250 + 2000
MANUAL = dict(
    re.findall(r"^```(\w+)\n(.*?)^```$", (PROJECT / "docs/mcp.md").read_text(), re.S | re.M)
)


def search_for(words):
    return {"workflow": {"steps": [{"agent": "search", "input": {"query": words}}]}}


def wallet_of(caller):
    return {"PIPELINE_PRIVATE_KEY": caller.account.key.to_0x_hex()}


def test_an_assistant_finds_a_scraper_and_buys_a_page(caller):
    page = next(iter(PAGES))

    async def converse(mcp):
        found = read(await mcp.call_tool("search_agents", {"query": "find me a scraper"}))
        agent = next(agent for agent in found["agents"] if "url" in agent["inputs"])
        request = {"workflow": {"steps": [{"agent": agent["id"], "input": {"url": page.url}}]}}
        price = read(await mcp.call_tool("quote", request))["price"]
        bought = await mcp.call_tool("run", request)
        return price, bought.payment_response, await ended(mcp, bought)

    price, receipt, task = over_http(caller, converse)

    assert (task["status"], task["final_output"]["title"]) == ("completed", page.title)
    assert (receipt.transaction, caller.spent) == (task["payment"]["transaction"], price)


@pytest.mark.deep
def test_the_route_takes_only_posts_and_lets_local_pages_in(rig):
    url, origin = f"{rig.sandbox.api_url}/mcp", {"Origin": "http://localhost:6274"}
    wanted = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "mcp-protocol-version",
    }
    with httpx.Client(trust_env=False, timeout=60, headers=origin) as http:
        refusals = [http.request(method, url) for method in ("GET", "DELETE")]
        allowed = http.options(url, headers=wanted).headers["access-control-allow-headers"]
        noted = http.post(url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        foreign = http.post(url, json={}, headers={"Origin": "https://app.example"})
        large = http.post(url, content=b" " * (4 * 2**20 + 1))

    assert [(one.status_code, one.headers["allow"]) for one in refusals] == [(405, "POST")] * 2
    assert {"mcp-protocol-version", "mcp-method", "mcp-name"} <= {*re.split(", ?", allowed.lower())}
    assert (noted.status_code, noted.content) == (202, b"")
    assert foreign.status_code == 403
    assert noted.headers["access-control-allow-origin"] == "*"
    assert (large.status_code, "4 MB" in large.json()["error"]["message"]) == (413, True)


@pytest.mark.deep
def test_the_x402_client_pays_once_when_the_facilitators_answer_is_lost(rig, caller):
    rig["facilitator"].on_settle(proxy.then(proxy.replying(502)))

    async def converse(mcp):
        return await ended(mcp, await mcp.call_tool("run", search_for("x402")))

    assert (over_http(caller, converse)["status"], caller.spent) == ("completed", SEARCH_PRICE)


@pytest.mark.deep
def test_the_manuals_python_buys_a_search(rig, caller, monkeypatch):
    for name, value in (wallet_of(caller) | {"PIPELINE_URL": rig.sandbox.api_url}).items():
        monkeypatch.setenv(name, value)
    page = {}
    exec(MANUAL["python"], page)
    assert caller.wait(page["task"]["task_id"])["final_output"]["results"]


@pytest.mark.deep
def test_the_manuals_set_up_serves_the_deployments_tools(rig, caller):
    """The assistant's own command is stood in for by one that prints what it was given."""
    filled = {
        kind: MANUAL[kind]
        .replace("https://YOUR_DEPLOYMENT", rig.sandbox.api_url)
        .replace("0xYOUR_PRIVATE_KEY", caller.account.key.to_0x_hex())
        .replace("/path/to/pipeline", str(PIPELINE))
        for kind in ("sh", "json")
    }
    script = 'pip() { :; }; claude() { printf "%s\\n" "$@"; }\n' + filled["sh"]
    path = {"PATH": f"{PIPELINE.parent}{os.pathsep}{os.environ['PATH']}"}
    given = subprocess.check_output(["bash", "-ec", script], env=path, text=True).splitlines()
    command, environment = given[given.index("--") + 1 :], dict([given[4].split("=")])
    settings = json.loads(filled["json"])["mcpServers"]["pipeline"]
    assert ([settings["command"], *settings["args"]], settings["env"]) == (command, environment)

    async def tools(mcp):
        return (await mcp.list_tools()).tools

    assert over_stdio(command, environment, tools) == over_http(caller, tools)


@pytest.mark.deep
def test_the_command_keeps_to_its_budget_through_calls_at_once_and_a_lost_answer(rig, caller):
    async def converse(mcp):
        results = await asyncio.gather(
            *(mcp.call_tool("run", search_for(f"x402 {n}")) for n in range(4))
        )
        return [(await ended(mcp, result))["status"] for result in results if not result.isError]

    with proxy.proxy_to(rig.sandbox.api_url) as network:
        network.script(proxy.then(proxy.dropping), when=lambda seen: b'"signature"' in seen.body)
        command = [str(PIPELINE), "mcp", "--url", network.url, "--budget", "0.011"]
        assert over_stdio(command, wallet_of(caller), converse) == ["completed"] * 2
        assert over_stdio(command, wallet_of(caller), converse) == []  # after a restart
        assert sum(b'"signature"' in seen.body for seen in network.seen) >= 3
    assert caller.spent == 2 * SEARCH_PRICE


@pytest.mark.deep
def test_the_command_prints_only_protocol_and_keeps_every_digit(rig, caller):
    number = "0.12345678901234567890123456789"
    request = search_for("x402") | {"payload": {"n": "N", "text": "é\u2028😀"}}
    request["workflow"]["output"] = "{{ payload }}"
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    rehearsal = {"name": "quote", "arguments": request | {"mocks": {"search": {}}}}
    messages = [
        {"id": 1, "method": "initialize", "params": greeting},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": rehearsal},
        {"id": 3, "method": "tools/call", "params": {"name": "run", "arguments": {"n": math.nan}}},
    ]
    lines = [json.dumps({"jsonrpc": "2.0", **one}, ensure_ascii=False) for one in messages]
    options = {"stdin": subprocess.PIPE, "env": os.environ | wallet_of(caller), "encoding": "utf-8"}
    with started("mcp", "--url", rig.sandbox.api_url, "--budget", "1", **options) as process:
        print("\r\n".join(lines).replace('"N"', number), file=process.stdin, flush=True)
        answers = [json.loads(process.stdout.readline()) for _ in range(3)]
        rest, _ = process.communicate(timeout=60)

    greeted, quoted, refused = (one["result"] for one in sorted(answers, key=lambda a: a["id"]))
    assert "no NaN" in refused["content"][0]["text"]
    assert "0.10 USDC for a task and 1.00 USDC in 24 hours" in greeted["instructions"]
    assert f'"output":{{"n":{number},"text":"é\u2028😀"}}' in quoted["content"][0]["text"]
    assert (rest, process.returncode) == ("", 0)


@pytest.mark.deep
def test_an_interrupt_stops_the_command_while_it_waits_for_input(rig, caller):
    options = {"stdin": subprocess.PIPE, "env": os.environ | wallet_of(caller)}
    with started("mcp", "--url", rig.sandbox.api_url, "--budget", "1", **options) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["result"] == {}
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
