"""Workflows that name sellers built on the x402 project's own middleware, in the sandbox."""

import base64
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from eth_account import Account
from typer.testing import CliRunner

from distill_pipeline.cli import app as command
from distill_pipeline.sandbox.market.server import serve
from tests.harness.workflows import flow, kept, step
from tests.interop.shop import PNG, shop

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=["typescript-v2", "typescript-v1", "python-v2", "python-v1"])
def official(request, shared_rig):
    language, version = request.param.split("-")
    if language == "typescript":
        program = [request.getfixturevalue("node"), HERE / "sell.js"]
    elif version == "v1":
        program = [request.getfixturevalue("python_with_x402_v1"), HERE / "sell.py"]
    else:
        program = [sys.executable, HERE / "sell.py"]
    payee = Account.create().address
    arguments = [*program, version, shared_rig.market.facilitator_url, payee]
    # With no environment, it has no proxy to call.
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env={}) as process:
        try:
            port = int(process.stdout.readline())
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", payee=payee)
        finally:
            process.kill()


@pytest.fixture
def open_shop(rig):
    with ExitStack() as servers:

        def opened(payee=None):
            seller = SimpleNamespace(payee=payee or Account.create().address, seen=[])
            app = shop(seller.payee, rig.market.facilitator_url, seller.seen)
            seller.url = servers.enter_context(serve(app))
            return seller

        yield opened


def at(seller, route, **pins):
    method, path = route.split()
    return {"url": seller.url + path, "method": method, "max_price": 5000} | pins


def settled(rig, caller, body):
    """The status, once the refund has been sent."""
    task_id = caller.run(body)["task_id"]
    rig.settled(task_id)
    return caller.poll(task_id).json()


def test_an_official_seller_is_paid_what_it_asks(official, rig, caller):
    before = rig.market.balance(official.payee)
    quote = {"symbol": "{{ loud.text }}", "in": ["usd", "eur"]}
    body = flow(
        step("loud", at(official, "POST /shout"), input={"text": "eth é"}),
        step("quote", at(official, "GET /price/{symbol}", pay_to=official.payee), input=quote),
    )
    status = settled(rig, caller, body)

    assert status.get("final_output") == {"symbol": "ETH É", "in": ["usd", "eur"]}, status
    assert (rig.market.balance(official.payee) - before, caller.spent) == (2000, kept(2, 2000))
    assert len({entry["payment"]["transaction"] for entry in status["steps"]} - {None}) == 2


def test_an_official_seller_that_refuses_the_input_collects_nothing(official, rig, caller):
    before = rig.market.balance(official.payee)
    status = caller.run(flow(step("loud", at(official, "POST /shout"), input={"text": ""})))

    assert "HTTP 400 from agent: say something" in status["error"]
    assert rig.market.balance(official.payee) == before


@pytest.mark.parametrize("path", ["/shout", "/price/{symbol}"])
def test_an_official_seller_can_be_added_and_checked(official, tmp_path, path):
    file = str(tmp_path / "agents.json")
    add = ["add", "a", official.url + path, "--sample", '{"symbol": "ETH"}']
    for arguments in (add, ["check"]):
        ran = CliRunner().invoke(command, ["agents", *arguments, "--file", file])
        assert ran.exit_code == 0, ran.output

    entry = json.loads(Path(file).read_text())["a"]
    assert (entry["pay_to"], entry["max_price"]) == (official.payee, 1000)
    assert "a: asks 0.001 USDC, as pinned" in ran.output


@pytest.mark.parametrize(
    ("route", "fields", "output", "unpaid"),
    [
        ("POST /report", {}, {"text": "a,é\n", "content_type": "text/csv"}, ["/reports/7"]),
        (
            "POST /chart",
            {},
            {
                "content_type": "image/png",
                "size": len(PNG),
                "base64": base64.b64encode(PNG).decode(),
            },
            [],
        ),
        ("DELETE /note", {"id": 7}, {}, []),
        ("PUT /note", {"text": "hi"}, {"stored": {"text": "hi"}}, []),
        ("GET /price/{symbol}", {"symbol": "a b?é"}, {"symbol": "a b?é"}, []),
        ("POST /strict", {}, {"identified": True}, []),
    ],
    ids=["303", "png", "204", "put", "path", "extensions"],
)
def test_each_way_of_selling_gives_an_output_for_one_payment(
    open_shop, rig, caller, route, fields, output, unpaid
):
    seller = open_shop()
    status = settled(rig, caller, flow(step("s", at(seller, route), input=fields)))

    assert (status["status"], status["final_output"]) == ("completed", output), status
    assert (rig.market.balance(seller.payee), caller.spent) == (1000, kept(1, 1000))
    assert seller.seen[1:] == [(path, False) for path in unpaid]


def test_a_job_is_polled_unpaid_from_a_wait_state(open_shop, rig, caller):
    seller = open_shop()
    status = settled(rig, caller, flow(step("s", at(seller, "POST /jobs"), input={})))

    assert status["final_output"] == {"status": "done", "pages": 3}
    assert seller.seen == [("/jobs", True), ("/jobs/7", False), ("/jobs/7", False)]
    assert (rig.market.balance(seller.payee), caller.spent) == (1000, kept(1, 1000))
    execution = rig.execution_arn(status["task_id"])
    events = rig.aws("stepfunctions").get_execution_history(executionArn=execution)["events"]
    waits = [event for event in events if event["type"] == "WaitStateEntered"]
    assert [wait["stateEnteredEventDetails"]["name"] for wait in waits] == ["Pause"]


def test_each_request_is_paid_its_own_price(open_shop, rig, caller):
    seller = open_shop()
    first = step("long", at(seller, "POST /words"), input={"words": ["w"] * 40})
    second = step("short", at(seller, "POST /words"), input={"words": ["w"] * 3}, needs=["long"])
    output = {"charged": "{{ [long.charged, short.charged] }}"}
    status = settled(rig, caller, flow(first, second, output=output))

    assert status["final_output"] == {"charged": ["4000", "300"]}
    assert (rig.market.balance(seller.payee), caller.spent) == (4300, kept(2, 4300))


@pytest.mark.parametrize("route", ["quote", "invoke"])
def test_this_stack_and_its_wallet_cannot_be_named(open_shop, rig, caller, route):
    stack = SimpleNamespace(url=rig.sandbox.api_url)
    for agent, says in [
        (at(stack, "POST /entrypoints/pipeline/invoke"), "this deployment's own"),
        (at(open_shop(), "PUT /note", pay_to=rig.sandbox.wallet_address.lower()), "own wallet"),
    ]:
        answer = caller.post(flow(step("s", agent, input={})), route=route)
        assert (answer.status_code, says in answer.text) == (400, True), answer.text


def test_a_seller_whose_402_names_this_stacks_wallet_is_not_paid(open_shop, rig, caller):
    seller = open_shop(rig.sandbox.wallet_address)
    status = settled(rig, caller, flow(step("s", at(seller, "PUT /note"), input={})))

    assert "names Pipeline's own wallet" in status["error"]
    assert (seller.seen, caller.spent) == ([], kept(1, 0))
