"""What the gateway and a real facilitator turn down, and the untidy requests that they accept."""

import json

import pytest

from distill_pipeline import Client
from tests.harness import proxy
from tests.harness.caller import LOG, TRACE

STRANGER = "0x" + "11" * 20


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({"pipeline": ["trace", "froge"]}, 'Did you mean "forge"'),
        (b'{"pipeline": ["tr\xe9ce"]}', "UTF-8"),
        (b"[" * 200_000, "100 levels"),
    ],
    ids=["unknown agent", "not UTF-8", "too deep"],
)
def test_a_bad_request_is_the_same_400_paid_and_quoted(rig, caller, body, says):
    paid, quoted = caller.post(body, caller.sign()), caller.post(body, route="quote")

    assert (paid.status_code, quoted.status_code, paid.json()) == (400, 400, quoted.json())
    assert says in paid.json()["error"]
    assert (caller.spent, rig["facilitator"].seen) == (0, [])


def test_a_body_over_the_limit_is_413(caller):
    answer = caller.post({**TRACE, "payload": {"log": "x" * 4_200_000}}, caller.sign())
    assert (answer.status_code, caller.spent) == (413, 0)
    assert "4 MB" in answer.json()["error"]


@pytest.mark.parametrize("body", [b"", b"{}", b" { }\r\n", json.dumps(TRACE).encode()])
def test_an_unpaid_request_gets_the_terms_in_the_header_and_the_body(rig, caller, body):
    answer = caller.post(body)

    assert answer.status_code == 402
    [terms] = proxy.decode(answer.headers["payment-required"])["accepts"]
    secret = {"retrySecret": terms["extra"]["retrySecret"]} if b"pipeline" in body else {}
    assert terms == {
        "scheme": "exact",
        "network": "eip155:8453",
        "asset": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
        "amount": "30000",
        "payTo": rig.sandbox.wallet_address,
        "maxTimeoutSeconds": 300,
        "extra": {"name": "USD Coin", "version": "2"} | secret,
    }
    assert answer.json()["accepts"][0].items() >= {**terms, "maxAmountRequired": "30000"}.items()


def changed(payment, **authorization):
    payment["payload"]["authorization"] |= authorization
    return payment


def forged(caller):
    payment = caller.sign()
    payment["payload"]["signature"] = caller.sign()["payload"]["signature"]
    return payment


BAD_PAYMENTS = {
    "signed for less than it says": (
        lambda c: changed(c.sign(amount="1"), value="30000"),
        "signature",
    ),
    "another payee": (lambda c: c.sign(pay_to=STRANGER), "recipient"),
    "another signature": (forged, "signature"),
}


@pytest.mark.parametrize(("pay", "says"), BAD_PAYMENTS.values(), ids=BAD_PAYMENTS)
def test_a_bad_payment_is_402_with_the_reason(rig, caller, pay, says):
    answer = caller.post(TRACE, pay(caller))

    assert answer.status_code == 402
    assert says in answer.json()["error"]
    assert proxy.decode(answer.headers["payment-required"])["error"] == answer.json()["error"]
    assert (caller.spent, rig["trace"].seen) == (0, [])


def test_an_unfunded_payment_is_402_and_works_once_funded(rig):
    caller = rig.caller(funds=29_999)
    payment = caller.sign()
    answer = caller.post(TRACE, payment)
    assert (answer.status_code, caller.spent) == (402, 0)
    assert "insufficient" in answer.json()["error"]

    rig.market.fund(caller.address, 1)
    assert caller.post(TRACE, payment).status_code == 200


def test_the_browser_clients_bare_payment_is_accepted(caller):
    payment = caller.sign()
    bare = {name: payment[name] for name in ("x402Version", "accepted", "payload")}
    assert caller.post(TRACE, bare).status_code == 200


@pytest.mark.deep
def test_a_node_that_is_down_is_503_and_the_payment_stays_usable(rig, caller):
    payment = caller.sign()
    rig["rpc"].behave = proxy.replying(502, "<html>")
    answer = caller.post(TRACE, payment)
    assert (answer.status_code, caller.spent) == (503, 0)
    assert int(answer.headers["retry-after"]) > 0

    rig.reset()
    assert caller.wait(caller.post(TRACE, payment).json()["task_id"])["status"] == "completed"
    assert caller.spent == 30000


@pytest.mark.deep
def test_a_node_that_throttles_for_a_moment_does_not_cost_a_sale(rig, caller):
    throttled = proxy.replying(429, {}, {"Retry-After": "1"})
    rig["rpc"].script(throttled, throttled)
    assert caller.buy(TRACE).status_code == 200


LOOSE = {"pipeline": [" Trace "], "payload": {"log": LOG + " é"}, "session_id": None}


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (None, json.dumps(LOOSE).encode()),
        ("text/plain", json.dumps(LOOSE, indent=2).replace("\n", "\r\n").encode()),
        ("application/x-www-form-urlencoded", json.dumps(LOOSE).encode()),
        ("application/octet-stream", json.dumps(LOOSE, ensure_ascii=False).encode("utf-8-sig")),
        (
            "Application/JSON; charset=UTF-8",
            json.dumps(LOOSE, ensure_ascii=False).encode("utf-8-sig"),
        ),
        (
            "application/x-json; charset=utf-16",
            json.dumps(LOOSE, ensure_ascii=False).encode("utf-16"),
        ),
        ("application/json", json.dumps({**LOOSE, "callback_url": None, "session_id": 7}).encode()),
    ],
)
def test_a_request_as_people_really_send_it_runs_like_a_clean_one(rig, caller, content_type, body):
    answer = caller.post(
        body, caller.sign(), {"Content-Type": content_type} if content_type else {}
    )
    status = caller.wait(answer.json()["task_id"].upper())

    assert (status["status"], status["pipeline"]) == ("completed", ["trace"])
    assert rig["trace"].paid[0].json["payload"]["log"] == LOG + " é"


def test_the_client_can_send_a_body_that_is_too_large_once_escaped(rig, caller):
    body = {"pipeline": ["trace"], "payload": {"log": "x", "quotes": '"' * 1_900_000}}
    assert caller.post(body, route="quote").status_code == 413
    assert Client(rig.sandbox.api_url).quote(body["pipeline"], body["payload"]).price == 30000
