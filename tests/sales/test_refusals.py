"""Requests and payments that are turned down. None is charged, and none reaches an agent."""

import base64
import json
import re

import pytest

from pipeline_core.money.chain.chain import ChainDown
from pipeline_core.protocol.errors import Rejection
from pipeline_core.protocol.request import parse_request
from tests.harness.caller import LOG, TRACE
from tests.harness.proxy import decode, encode, replying
from tests.harness.taps import Tap
from tests.harness.world import CALLBACK

A = {"pipeline": ["a"]}
STRANGER = "0x" + "11" * 20

BAD_REQUESTS = {
    "unknown agent": ({"pipeline": ["trace", "froge"]}, r'pipeline\[1\].*Did you mean "forge"'),
    "empty pipeline": ({"pipeline": [], "payload": {}}, "pipeline must be a non-empty array"),
    "no pipeline": ({"payload": {"log": LOG}}, "pipeline must be"),
    "misspelt field": ({**TRACE, "callbackUrl": "x"}, 'Did you mean "callback_url"'),
    "payload not an object": ({**TRACE, "payload": [1]}, "payload must be a JSON object"),
    "missing input": ({**TRACE, "pipeline": ["trace", "refine"]}, r'\[1\] \(refine\).*"data"'),
    "blank log": ({**TRACE, "payload": {"log": " \n"}}, '"log" must not be blank'),
    "nine steps": ({**TRACE, "pipeline": ["trace"] * 9}, "9 steps.*limit is 8"),
    "over the cost cap": ({**TRACE, "pipeline": ["trace"] * 7}, r"0\.07 USDC.*0\.06 USDC"),
    "not JSON": (b"{nope", "not valid JSON"),
    "not UTF-8": (b'{"pipeline": ["tr\xe9ce"]}', "UTF-8"),
    "too deep": (b"[" * 200_000, "100 levels"),
    "no scheme": ({**TRACE, "callback_url": "your-agent.com/x"}, "callback_url must start"),
    "empty callback": ({**TRACE, "callback_url": ""}, "^callback_"),
    "callback not text": ({**TRACE, "callback_url": 5}, "^callback_"),
    "long callback": ({**TRACE, "callback_url": CALLBACK + "x" * 2048}, "^callback_"),
    "a secret alone": ({**TRACE, "callback_secret": "hush"}, "^callback_"),
    "bad secret": (
        {**TRACE, "callback_url": CALLBACK, "callback_secret": "whsec_hush !"},
        "^callback_",
    ),
}


@pytest.mark.parametrize(("body", "says"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_bad_request_is_the_same_400_unpaid_paid_and_quoted(world, body, says):
    facilitator = Tap(world, "facilitator")
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    answers = [world.post(body, payment) for payment in (None, world.sign(A), "garbled")]
    with pytest.raises(Rejection) as quoted:
        world.parts.quoter.quote(parse_request(content))

    refusal = quoted.value.body
    assert [(answer.status, answer.json) for answer in answers] == [(400, refusal)] * 3
    assert quoted.value.status == 400
    assert re.search(says, refusal["error"])
    assert "hush" not in str(refusal)
    assert (world.spent, facilitator.seen) == (0, [])


def test_a_paid_empty_request_is_400(world):
    assert (world.post(b"{}", world.sign(A)).status, world.spent) == (400, 0)


def authorizing(**fields):
    return lambda payment: payment["payload"]["authorization"].update(fields)


def accepting(**terms):
    return lambda payment: payment["accepted"].update(terms)


# What a facilitator alone can see, a false signature or payee, is tried on the sandbox's.
BAD_PAYMENTS = {
    "version 1": (lambda payment: payment.update(x402Version=1), "version 2"),
    "no authorization": (lambda payment: payment.update(payload={}), "payload.authorization"),
    "a short nonce": (authorizing(nonce="0x12"), "nonce"),
    "a value that is no number": (authorizing(value="3e4 USDC"), "value"),
    "underpaid": (authorizing(value="29999"), "29999 base units, and the price is 30000"),
    "overpaid": (authorizing(value="30001"), "30001"),
    "another network": (accepting(network="eip155:1"), "eip155:8453"),
    "another asset": (accepting(asset=STRANGER), "USDC"),
}


def assert_402(world, answer, says):
    assert answer.status == 402
    assert says in answer.json["error"]
    headers = {name.lower(): value for name, value in answer.headers.items()}
    assert decode(headers["payment-required"])["error"] == answer.json["error"]
    assert (world.spent, world.executions.started) == (0, [])


@pytest.mark.parametrize(("spoil", "says"), BAD_PAYMENTS.values(), ids=BAD_PAYMENTS)
def test_a_bad_payment_is_402_with_the_reason(world, spoil, says):
    payment = decode(world.sign(A))
    spoil(payment)
    assert_402(world, world.post(A, encode(payment)), says)


@pytest.mark.parametrize("seconds", [5, 86400])
def test_a_payment_that_lasts_too_short_or_too_long_a_time_is_402(world, seconds):
    assert_402(world, world.post(A, world.sign(A, seconds)), "validBefore")


@pytest.mark.parametrize(
    "headers",
    [
        {"payment-signature": "%%%"},
        {"payment-signature": base64.b64encode(b"\xff\xfe").decode()},
        {"payment-signature": encode(None)},
        {"payment-signature": base64.b64encode(b"[" * 6000).decode()},
        {"payment-signature": "é"},
        {"x-payment": encode({"x402Version": 1})},
    ],
)
def test_a_garbled_payment_header_is_402(world, headers):
    answer = world.post(A, **headers)
    assert answer.status == 402
    assert answer.json["code"] in ("invalid_payload", "invalid_x402_version")


@pytest.mark.parametrize("down", ["facilitator", "node"])
def test_an_outage_before_settlement_is_503_and_the_payment_stays_usable(world, monkeypatch, down):
    def unreadable(_):
        raise ChainDown("HTTP 502")

    payment, facilitator = world.sign(A), Tap(world, "facilitator")
    with monkeypatch.context() as outage:
        if down == "node":
            outage.setattr(world.token, "balance", unreadable)
            outage.setattr(world.token, "objection", lambda _: None)
        else:
            outage.setattr(facilitator, "behave", replying(502, "<html>"))
        answer = world.post(A, payment)
    assert (answer.status, world.spent) == (503, 0)
    assert int(answer.headers["Retry-After"]) > 0

    task_id = world.post(A, payment).json["task_id"]
    world.work()
    assert (world.status(task_id)["status"], world.spent) == ("completed", 30000)
