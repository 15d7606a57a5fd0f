"""What `pipeline mcp` signs, with the real service behind a network that can lose things."""

import asyncio
import json
import re
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from distill_pipeline.mcp import relay
from pipeline_core.api.mcp import calls
from tests.harness.assistant import ONE_CALL, Assistant, Result
from tests.harness.batches import ROW, WORKFLOW_FEE, batch
from tests.harness.parties import reply
from tests.harness.workflows import failing, flow, kept, step
from tests.harness.world import CALLER

PRICE = kept(1, 1000)


class Network:
    def __init__(self, world):
        self.assistant, self.lock = Assistant(world), threading.Lock()
        self.nonces = set()
        self.before_payment = lambda: None
        self.after_payment = lambda response: response
        self.asked = []

    def __call__(self, request):
        assert request.url.path == "/mcp"
        params = json.loads(request.content)["params"]
        self.asked.append((request.url.host, params.get("name")))
        if meta := params.get("_meta"):
            self.before_payment()
        with self.lock:
            answer = self.assistant.post(request.content)
        response = httpx.Response(answer.status, text=answer.text)
        if meta:
            self.nonces.add(meta["x402/payment"]["payload"]["authorization"]["nonce"])
            return self.after_payment(response)
        return response


@pytest.fixture
def network(world, monkeypatch, tmp_path):
    monkeypatch.setenv("PIPELINE_STATE_DIR", str(tmp_path / "state"))
    world.clock.time = time.time()  # the purse signs by the real clock
    world.add_seller("d", price=40_000)
    network = Network(world)
    transport = httpx.MockTransport(network)
    monkeypatch.setattr(relay, "open_http", lambda _: httpx.Client(transport=transport))
    monkeypatch.setattr(relay, "_PAUSES", (0, 0))
    return network


@pytest.fixture
def no_waiting(monkeypatch):
    """A paid call is answered before its task has run."""
    monkeypatch.setattr(calls, "LONGEST_WAIT", 0)


def opened(max_price=PRICE, budget=10 * PRICE, url="https://pipeline.example", key=b"\2" * 32):
    """Each stands for a process of its own: they share nothing but the file."""
    return relay.Relay(url, key, max_price, budget)


def call(through, arguments=ONE_CALL, tool="run"):
    return Result(asyncio.run(through.call(tool, json.dumps(arguments))))


def counted(**options):
    """What a new process finds spent, going by its refusal of a price that is over the budget."""
    budget, dear = 31_000, flow(step("dear", input={}))
    declined = call(opened(max_price=10**6, budget=budget, **options), dear).texts[0]
    return budget - round(float(re.search(r"budget's last ([\d.]+)", declined)[1]) * 10**6)


async def run(through, n=1):
    return Result(await through.call("run", json.dumps(ONE_CALL | {"payload": {"n": n}})))


def timed_out(_):
    raise httpx.ReadTimeout("")


def test_calls_made_at_once_never_pass_the_budget(network, world):
    async def six():
        through = opened(budget=3 * PRICE - 1)
        return await asyncio.gather(*(run(through, n) for n in range(6)))

    declined = [result for result in asyncio.run(six()) if result.failed]
    assert (len(declined), len(network.nonces), world.spent) == (4, 2, 2 * PRICE)
    assert all("--budget" in result.texts[0] and not result.terms for result in declined)


def test_a_price_over_the_cap_is_not_signed(network):
    result = asyncio.run(run(opened(max_price=PRICE - 1)))
    assert (result.failed, "Nothing was signed" in result.texts[0]) == (True, True)
    assert not network.nonces


def test_a_repeat_of_a_call_that_was_answered_is_a_new_purchase(network, world):
    through = opened()
    tasks = {asyncio.run(run(through)).json["task_id"] for _ in range(2)}
    assert (len(tasks), world.spent) == (2, 2 * PRICE)


def test_one_lost_answer_goes_unnoticed(network, world):
    lost = [httpx.Response(502)]
    network.after_payment = lambda response: lost.pop() if lost else response
    assert asyncio.run(run(opened())).json["status"] == "completed"
    assert (len(network.nonces), world.spent) == (1, PRICE)


@pytest.mark.parametrize(
    "loss",
    [
        timed_out,
        lambda _: httpx.Response(200, text="<html>"),
        lambda _: httpx.Response(200, json={"error": {"code": -32603, "message": "Oh."}}),
    ],
)
def test_calling_again_after_every_answer_was_lost_sends_the_same_payment(network, world, loss):
    through, network.after_payment = opened(), loss
    assert "may have been charged" in asyncio.run(run(through)).texts[0]

    network.after_payment = lambda response: response
    respelled = json.dumps(dict(reversed(ONE_CALL.items())), indent=1)
    assert Result(asyncio.run(through.call("run", respelled))).json["status"] == "completed"
    assert (len(network.nonces), world.spent) == (1, PRICE)


@pytest.mark.parametrize("gives_up", [True, False])
def test_an_assistant_that_tires_of_waiting_and_calls_again_pays_once(network, world, gives_up):
    arrived, released = threading.Event(), threading.Event()

    def hold_the_first(response):
        if not arrived.is_set():
            arrived.set()
            released.wait(60)
        return response

    async def impatiently():
        through = opened()
        first = asyncio.create_task(run(through))
        await asyncio.to_thread(arrived.wait, 60)
        if gives_up:
            first.cancel()
        second = await run(through)
        released.set()
        await asyncio.wait([first])
        return second

    network.after_payment = hold_the_first
    assert asyncio.run(impatiently()).json["status"] == "completed"
    assert (len(network.nonces), world.spent) == (1, PRICE)


def test_an_outage_uses_up_no_more_of_the_budget_than_one_price(network, world):
    through, facilitator = opened(budget=PRICE), world.facilitator
    world.internet["facilitator.example"] = lambda *_: reply(503)
    assert "facilitator is down" in asyncio.run(run(through)).texts[0]

    world.internet["facilitator.example"] = facilitator
    assert asyncio.run(run(through)).json["status"] == "completed"


def test_a_refused_payment_is_explained_and_not_signed_again(network, world):
    world.token.balances[CALLER.address.lower()] = 0
    result = asyncio.run(run(opened()))
    assert (result.failed, result.terms, len(network.nonces)) == (True, None, 1)
    assert "insufficient_funds" in result.texts[0]


def test_it_lists_the_deployments_tools_from_either_form_of_its_url(network):
    network.assistant.publish()
    for url in ("https://pipeline.example/", "https://pipeline.example/mcp"):
        listed = asyncio.run(opened(url=url).tools())
        assert listed == network.assistant.ask("tools/list").json["result"]["tools"]


def test_a_restart_does_not_renew_the_budget(network, world):
    results = [call(opened(budget=5000)) for _ in range(3)]
    assert ([result.failed for result in results], world.spent) == ([False, True, True], PRICE)


def test_processes_that_run_at_once_share_the_budget(network, world):
    def buy(n):
        return asyncio.run(run(opened(budget=3 * PRICE - 1), n))

    with ThreadPoolExecutor(6) as pool:
        declined = [result for result in pool.map(buy, range(6)) if result.failed]
    assert (len(declined), len(network.nonces), world.spent) == (4, 2, 2 * PRICE)


def test_each_payment_counts_for_24_hours(network, world, monkeypatch):
    monkeypatch.setattr(time, "time", world.clock.now)
    for _ in range(2):
        call(opened())
        world.clock.time += 12 * 3600 - 60
    assert counted() == 2 * PRICE
    world.clock.time += 120
    assert counted() == PRICE


def test_the_budget_is_a_wallets_at_every_deployment_but_one_on_this_machine(network):
    call(opened())
    assert counted(url="https://other.example") == PRICE
    assert (counted(url="http://127.0.0.1:8402"), counted(key=b"\3" * 32)) == (0, 0)


SKIPS_ONE = flow(step("a", input={}), step("b", input={}, when="{{ a.go }}"))


@pytest.mark.parametrize("later", [0, 3600])
@pytest.mark.parametrize("request_", [SKIPS_ONE, {"pipeline": ["a", "c"]}], ids=["flow", "list"])
@pytest.mark.usefixtures("no_waiting")
def test_a_refund_is_put_back_though_its_buyer_has_gone(network, world, request_, later):
    world.c.work = failing
    price = call(opened(10**6, 10**6), request_).json["payment"]["amount"]
    assert counted() == price

    world.work()
    for seconds in (300, later):
        world.sweep(seconds)
    assert counted() == world.spent < price


@pytest.mark.usefixtures("no_waiting")
def test_a_refund_that_has_not_landed_is_not_put_back(network, world):
    call(opened(10**6, 10**6), SKIPS_ONE)
    world.internet["facilitator.example"] = lambda *_: reply(503)
    world.work()
    assert counted() == world.spent == kept(2, 2000)


@pytest.mark.usefixtures("no_waiting")
def test_a_task_is_asked_about_only_where_it_was_bought_and_until_it_is_settled(network, world):
    call(opened(10**6, 10**6), SKIPS_ONE)
    world.work()
    assert [counted(url="https://other.example") for _ in range(2)] == [world.spent] * 2
    assert [host for host, tool in network.asked if tool == "status"] == ["pipeline.example"]


def unreachable():
    raise httpx.ConnectError("")


@pytest.mark.parametrize("fault", ["no funds", "no facilitator", "no connection"])
def test_a_payment_that_was_surely_not_taken_is_put_back(network, world, fault):
    if fault == "no funds":
        world.token.balances[CALLER.address.lower()] = 0
    elif fault == "no facilitator":
        world.internet["facilitator.example"] = lambda *_: reply(503)
    else:
        network.before_payment = unreachable
    assert "Nothing was charged" in call(opened()).texts[0]
    assert counted() == 0


@pytest.mark.usefixtures("no_waiting")
def test_a_payment_of_unknown_fate_counts_until_it_is_ruled_out(network, world):
    world.facilitator.instead = lambda _: reply(502)
    assert call(opened()).json["payment"]["status"] == "pending"
    assert counted() == PRICE

    world.sweep(400)
    assert (counted(), world.spent) == (0, 0)


def test_a_payment_whose_answer_was_lost_counts_whatever_happens_to_its_retries(network, world):
    through, network.after_payment = opened(), timed_out
    call(through)
    network.before_payment = unreachable
    for retrying in (through, opened()):
        assert "may have been charged" in call(retrying).texts[0]
    assert counted() == world.spent == PRICE


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(
    ("tool", "first", "again"),
    [
        ("run", ONE_CALL | {"debug": "true", "resume": ""}, ONE_CALL | {"debug": True}),
        ("run", ONE_CALL | {"idempotency_key": 7}, ONE_CALL | {"idempotency_key": "7"}),
        ("echo", {"n": "7"}, {"n": 7}),
    ],
)
def test_a_lost_answer_is_found_by_any_process_and_any_spelling(
    network, world, restarts, tool, first, again
):
    network.assistant.publish(markup=0)
    through, network.after_payment = opened(budget=PRICE), timed_out
    call(through, first, tool)

    network.after_payment = lambda response: response
    found = call(opened(budget=PRICE) if restarts else through, again, tool)
    assert (found.json["status"], "earlier call" in found.texts[-1]) == ("completed", True)
    assert counted() == world.spent == PRICE


def test_a_lost_payment_stays_counted_if_its_retry_is_turned_down(network, world):
    network.assistant.publish(markup=0)
    through, network.after_payment = opened(), timed_out
    call(through, {"n": "7"}, "echo")
    network.after_payment = lambda response: response
    network.assistant.publish(markup=0, inputs={})

    assert call(through, {"n": "7"}, "echo").json["code"] == "payment_reused"
    assert counted() == world.spent == PRICE
    assert call(through, {"n": "7"}, "echo").json["final_output"] == {"n": "7"}


def test_a_repeat_under_one_idempotency_key_counts_once(network, world):
    for _ in range(2):
        assert not call(opened(), ONE_CALL | {"idempotency_key": "once"}).failed
    assert counted() == world.spent == PRICE


def test_the_file_is_private_and_holds_no_secret_or_argument(network, tmp_path):
    network.after_payment = timed_out
    call(opened(), ONE_CALL | {"payload": {"n": "confidential"}})

    [file] = (tmp_path / "state").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert not re.search(rb"confidential|[0-9a-f]{128}|(02){32}|\x02{32}", file.read_bytes())


def test_nothing_is_signed_if_the_file_cannot_be_kept(network, tmp_path):
    through = opened()
    [file] = (tmp_path / "state").iterdir()
    file.write_text("not a database" * 100)
    assert (str(file) in call(through).texts[0], network.nonces) == (True, set())


def test_a_result_is_given_though_the_file_fails_after_the_payment(network, tmp_path):
    through = opened()
    [file] = (tmp_path / "state").iterdir()
    network.before_payment = lambda: file.write_text("not a database" * 100)
    assert call(through).json["status"] == "completed"


def test_a_batch_counts_against_the_budget_and_its_own_does_not_raise_the_cap(network, world):
    price, rows = WORKFLOW_FEE + 2 * ROW, batch(2, budget=10**6)
    assert "Nothing was signed" in call(opened(max_price=price - 1), rows).texts[0]
    assert call(opened(max_price=price), rows).json["status"] == "completed"
    assert counted() == world.spent == price
