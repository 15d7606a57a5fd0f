"""Webhooks through the real event bus, secret, queue and connections."""

import time

import pytest

from tests.harness import proxy
from tests.harness.caller import TRACE, eventually
from tests.harness.proxy import proxy_to, replying
from tests.harness.signatures import verify


@pytest.fixture
def receiver():
    with proxy_to() as opened:
        yield opened


def settled(rig, task_id):
    return eventually(lambda: (state := rig.task(task_id).webhook) != "owed" and state)


def test_the_status_is_delivered_under_the_stacks_own_secret(rig, caller):
    url, session = " https://YOUR-agent.com/webhooks/é ", "日本語 🎉 \r\nX-Injected: 1"
    status = caller.run({**TRACE, "callback_url": url, "session_id": session})
    delivery = rig.market.inbox.wait(status["task_id"], 90)

    assert verify(delivery, rig.sandbox.webhook_secret) == status
    assert (delivery.path, status["session_id"]) == ("/webhooks/é", session)
    assert delivery.headers["content-type"] == "application/json"
    assert "x-injected" not in delivery.headers


def test_a_redirect_is_not_followed_and_the_same_url_is_tried_again(rig, caller, receiver):
    receiver.script(replying(302, "", {"Location": "/elsewhere"}))
    task_id = caller.submit({**TRACE, "callback_url": f"{receiver.url}/hook;t=1?a=1"})

    assert settled(rig, task_id) == "delivered"
    assert [seen.path for seen in receiver.seen] == ["/hook;t=1?a=1"] * 2


@pytest.mark.deep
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


@pytest.mark.deep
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
    assert eventually(lambda: rig.task(task_id).settled)
