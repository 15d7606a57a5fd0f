"""What `pipeline mcp` signs, with the real service behind a network that can lose things."""

import asyncio
import json
import threading
import time

import httpx
import pytest

from distill_pipeline.mcp import relay
from tests.unit.assistant import ONE_CALL, Assistant, Result
from tests.unit.parties import reply
from tests.unit.workflows import kept
from tests.unit.world import CALLER

PRICE = kept(1, 1000)


class Network:
    def __init__(self, world):
        self.assistant, self.lock = Assistant(world), threading.Lock()
        self.nonces = set()
        self.after_payment = lambda response: response

    def __call__(self, request):
        assert request.url == "https://pipeline.example/mcp"
        with self.lock:
            answer = self.assistant.post(request.content)
        response = httpx.Response(answer.status, text=answer.text)
        if meta := json.loads(request.content)["params"].get("_meta"):
            self.nonces.add(meta["x402/payment"]["payload"]["authorization"]["nonce"])
            return self.after_payment(response)
        return response


@pytest.fixture
def network(world, monkeypatch):
    world.clock.time = time.time()  # the purse signs by the real clock
    network = Network(world)
    http = httpx.Client(transport=httpx.MockTransport(network))
    monkeypatch.setattr(relay, "open_http", lambda _: http)
    monkeypatch.setattr(relay, "_PAUSES", (0, 0))
    return network


def opened(max_price=PRICE, budget=10 * PRICE, url="https://pipeline.example"):
    return relay.Relay(url, b"\2" * 32, max_price, budget)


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
