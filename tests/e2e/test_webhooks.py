"""Webhooks: what is sent, how it is signed, and what happens when a receiver misbehaves."""

import base64
import hashlib
import hmac
import json
import time
from itertools import pairwise

import pytest
from standardwebhooks import Webhook

from tests.harness import proxy
from tests.harness.caller import LOG, TRACE, TRACE_FORGE, eventually
from tests.harness.proxy import proxy_to, replying


@pytest.fixture
def receiver():
    with proxy_to() as opened:
        yield opened


def verify(delivery, secret):
    signature = hmac.new(secret.encode(), delivery.body, hashlib.sha256).hexdigest()
    assert delivery.headers["x-distill-signature"] == signature
    key = secret if secret.startswith("whsec_") else secret.encode()
    return Webhook(key).verify(delivery.body, delivery.headers)


def settled(rig, task_id):
    return eventually(lambda: (state := rig.task(task_id).webhook) != "owed" and state)


@pytest.mark.parametrize(
    ("failing", "outcome"), [(None, "completed"), ("forge", "partial"), ("trace", "failed")]
)
def test_each_ending_is_delivered_as_the_signed_status(rig, caller, failing, outcome):
    if failing:
        rig[failing].on_paid(replying(400))
    status = caller.run({**TRACE_FORGE, "callback_url": "https://your-agent.com/webhooks/distill"})
    delivery = rig.market.inbox.wait(status["task_id"], 90)

    assert verify(delivery, rig.sandbox.webhook_secret) == status
    assert delivery.path == "/webhooks/distill"
    assert delivery.headers["content-type"] == "application/json"
    assert delivery.headers["x-distill-event"] == f"pipeline.{outcome}"
    assert delivery.headers["x-distill-timestamp"] >= status["completed_at"]


@pytest.mark.parametrize(
    "secret", ["plain sécret", "whsec_" + base64.b64encode(b"k" * 25).decode()]
)
def test_a_callback_secret_signs_a_body_in_any_script(rig, caller, secret):
    session = "日本語 🎉 \r\nX-Injected: 1"
    body = {**TRACE, "session_id": session, "callback_url": " https://YOUR-agent.com/é "}
    status = caller.run({**body, "callback_secret": secret})
    delivery = rig.market.inbox.wait(status["task_id"], 90)

    assert verify(delivery, secret)["session_id"] == session
    assert "日本語".encode() in delivery.body
    assert "x-injected" not in delivery.headers
    assert secret not in json.dumps(status, ensure_ascii=False)


def test_a_receiver_that_fails_twice_gets_the_same_message_a_third_time(rig, caller, receiver):
    receiver.script(replying(500), replying(302, "", {"Location": "/elsewhere"}))
    task_id = caller.submit({**TRACE, "callback_url": f"{receiver.url}/hook;t=1?a=1"})

    assert settled(rig, task_id) == "delivered"
    assert [seen.path for seen in receiver.seen] == ["/hook;t=1?a=1"] * 3
    assert len({(seen.body, seen.headers["webhook-id"]) for seen in receiver.seen}) == 1
    first, second = (later.at - earlier.at for earlier, later in pairwise(receiver.seen))
    assert (first >= 1, second >= 2) == (True, True)
    assert all(verify(seen, rig.sandbox.webhook_secret) for seen in receiver.seen)


def test_a_receiver_that_hangs_is_given_up_on_and_tried_again(rig, caller, receiver):
    receiver.script(proxy.hanging(60))
    task_id = caller.submit({**TRACE, "callback_url": receiver.url})

    assert (settled(rig, task_id), len(receiver.seen)) == ("delivered", 2)
    assert receiver.seen[1].at - receiver.seen[0].at >= 10
    assert eventually(lambda: any(task_id in line and "timed out" in line for line in rig.logs()))


def test_a_2xx_counts_without_waiting_for_its_body(rig, caller, receiver):
    receiver.script(proxy.dripping(202))
    task_id = caller.submit({**TRACE, "callback_url": receiver.url})
    assert (settled(rig, task_id), len(receiver.seen)) == ("delivered", 1)


def test_a_dead_letter_can_be_listed_and_resent_after_the_status_expires(
    rig, caller, receiver, pipeline
):
    receiver.behave = replying(503)
    status = caller.run({**TRACE, "callback_url": f"{receiver.url}/secret-path"})
    task_id = status["task_id"]
    assert (settled(rig, task_id), len(receiver.seen)) == ("dead", 3)
    assert caller.poll(task_id).json() == status

    rig.sweep(time.time() + 2 * 24 * 3600)  # long past the status's ten minutes
    listed = pipeline("webhooks", "list").stdout
    assert all(text in listed for text in (task_id, "127.0.0.1", "HTTP 503"))
    assert ("secret-path" in listed, len(receiver.seen)) == (False, 3)

    assert pipeline("webhooks", "redeliver", task_id).returncode == 1
    receiver.reset()
    assert pipeline("webhooks", "redeliver", "--all").stdout == f"{task_id}  delivered\n"
    assert verify(receiver.seen[0], rig.sandbox.webhook_secret) == status
    assert pipeline("webhooks", "list").stdout == "No failed deliveries.\n"


def test_an_event_that_was_lost_is_noticed_and_sent(rig, caller, receiver):
    events, bus = rig.aws("events"), rig.resource("EventBus")
    rules = [rule["Name"] for rule in events.list_rules(EventBusName=bus)["Rules"]]
    for rule in rules:
        events.disable_rule(Name=rule, EventBusName=bus)
    try:
        task_id = caller.run({**TRACE, "callback_url": receiver.url})["task_id"]
        arn, machine = rig.execution_arn(task_id), rig.aws("stepfunctions")
        eventually(lambda: machine.describe_execution(executionArn=arn)["status"] == "SUCCEEDED")
        assert receiver.seen == []
    finally:
        for rule in rules:
            events.enable_rule(Name=rule, EventBusName=bus)

    rig.sweep(time.time() + 60)
    assert settled(rig, task_id) == "delivered"
    assert eventually(lambda: rig.task(task_id).account.closed)


@pytest.mark.parametrize(
    "fields",
    [
        {"callback_url": ""},
        {"callback_url": 5},
        {"callback_url": "https://your-agent.com/" + "x" * 2048},
        {"callback_secret": "no url"},
        {"callback_url": "https://your-agent.com/", "callback_secret": "whsec_not base64!"},
    ],
)
def test_a_bad_callback_is_400_and_the_secret_is_not_echoed(caller, fields):
    answer = caller.post({"pipeline": ["trace"], "payload": {"log": LOG}, **fields}, caller.sign())
    assert (answer.status_code, caller.spent) == (400, 0)
    assert answer.json()["error"].startswith("callback_")
    assert "base64!" not in answer.text
