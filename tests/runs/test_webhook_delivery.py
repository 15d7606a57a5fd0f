"""What a webhook holds, how it is signed, and how often it is tried."""

import base64
import json
import time
from itertools import pairwise

import pytest
from standardwebhooks import Webhook

from tests.harness.proxy import replying
from tests.harness.signatures import verify
from tests.harness.taps import Tap, timing_out
from tests.harness.world import CALLBACK

HOOKED = {"pipeline": ["a", "b"], "callback_url": CALLBACK, "callback_secret": "s"}


@pytest.fixture
def receiver(world):
    world.clock.time = int(time.time())  # the verifying library reads the real clock
    return Tap(world, "receiver")


def fate(world, status):
    return world.parts.tasks.require(status["task_id"]).webhook


@pytest.mark.parametrize(
    ("failing", "outcome"), [(None, "completed"), ("b", "partial"), ("a", "failed")]
)
def test_each_ending_is_delivered_as_the_signed_status(world, receiver, failing, outcome):
    if failing:
        Tap(world, failing).on_paid(replying(400))
    status = world.run(HOOKED)

    [delivery] = receiver.seen
    assert verify(delivery, "s") == status
    assert delivery.headers["x-distill-event"] == f"pipeline.{outcome}"
    assert delivery.headers["x-distill-timestamp"] >= status["completed_at"]


@pytest.mark.parametrize(
    "secret", ["plain sécret", "whsec_" + base64.b64encode(b"k" * 25).decode()]
)
def test_a_callback_secret_signs_a_body_in_any_script(world, receiver, secret):
    session = "日本語 🎉 \r\nX-Injected: 1"
    status = world.run({**HOOKED, "session_id": session, "callback_secret": secret})

    [delivery] = receiver.seen
    assert verify(delivery, secret)["session_id"] == session
    assert "日本語".encode() in delivery.body
    assert "Injected" not in str(delivery.headers)
    assert secret not in json.dumps(status, ensure_ascii=False)


@pytest.mark.parametrize(
    "secret",
    [
        "Zk3x" * 12,  # as the stack makes its own
        "9f" * 32,
        base64.b64encode(b"\xfb" * 32).decode(),
        "url-safe_and-unpadded_0",
        "my webhook secret",
        "whsec_" + base64.b64encode(b"k" * 25).decode(),
    ],
)
def test_a_standard_library_takes_the_secret_just_as_it_was_sent(world, receiver, secret):
    status = world.run({**HOOKED, "callback_secret": secret})
    [delivery] = receiver.seen
    assert Webhook(secret).verify(delivery.body, delivery.headers) == status


@pytest.mark.parametrize("secret", ["a long random secret", "plain sécret", "!?", "9f" * 32])
def test_any_plain_secret_can_be_encoded_for_a_standard_library(world, receiver, secret):
    status = world.run({**HOOKED, "callback_secret": secret})
    [delivery] = receiver.seen
    encoded = "whsec_" + base64.b64encode(secret.encode()).decode()
    assert Webhook(encoded).verify(delivery.body, delivery.headers) == status


def test_a_receiver_that_fails_twice_gets_the_same_message_a_third_time(world, receiver):
    receiver.script(replying(500), timing_out)
    status = world.run(HOOKED)

    assert fate(world, status) == "delivered"
    assert [later.at - earlier.at for earlier, later in pairwise(receiver.seen)] == [1, 2]
    assert len({(seen.body, seen.headers["webhook-id"]) for seen in receiver.seen}) == 1
    assert all(verify(seen, "s") == status for seen in receiver.seen)


def test_a_third_failure_is_a_dead_letter_and_leaves_the_status_alone(world, receiver):
    receiver.behave = replying(503)
    status = world.run(HOOKED)
    world.sweep(after=120)

    assert (fate(world, status), len(receiver.seen), world.letters) == ("dead", 3, ["HTTP 503"])
    assert status == receiver.seen[0].json
