"""Agents that fail in ways that take a real connection, or a real chain, to show."""

import gzip

import pytest
from werkzeug import Response

from tests.harness import proxy
from tests.harness.caller import TRACE, TRACE_FORGE
from tests.harness.proxy import replying, then
from tests.harness.rig import open_rig, sent

TIMEOUT = 6
LOST = "The agent was paid, but its answer was lost"


def endless(seen, forward):
    return Response(iter(lambda: b"[" * 65536, None), 400)


def bomb(seen, forward):
    response = forward()
    response.data, response.content_encoding = gzip.compress(b" " * 50_000_000, 1), "gzip"
    return response


def assert_forge_fails(rig, caller, behave, error, paid):
    before = rig.earnings()
    rig["forge"].on_every_paid(behave)
    status = caller.run(TRACE_FORGE)

    assert (status["status"], status["failed_at"], status["error"]) == ("partial", "forge", error)
    assert status["final_output"] == status["steps"][0]["output"]
    assert rig.earned_since(before) == {"trace": 10000} | ({"forge": paid} if paid else {})
    assert caller.spent == 30000


@pytest.mark.parametrize(
    ("behave", "error", "paid"),
    [
        (replying(307, "", {"Location": "/elsewhere"}), "HTTP 307 from agent", 0),
        (endless, "HTTP 400 from agent", 0),
        (bomb, "The agent's answer is over the limit of 8 MB (8,388,608 bytes)", 20000),
    ],
    ids=["a redirect", "an endless error", "a gzip bomb"],
)
def test_an_answer_that_cannot_be_read_fails_its_step(rig, caller, behave, error, paid):
    assert_forge_fails(rig, caller, behave, error, paid)


def test_a_dropped_connection_is_retried_with_the_same_authorization(rig, caller):
    before = rig.earnings()
    rig["trace"].on_paid(proxy.dropping)

    assert caller.run(TRACE)["status"] == "completed"
    first, second = rig["trace"].paid
    assert (first.payment, rig.earned_since(before)) == (second.payment, {"trace": 10000})


def test_an_answer_lost_after_payment_is_reported_and_not_paid_again(rig, caller):
    before = rig.earnings()
    rig["trace"].on_paid(then(proxy.dropping))
    status = caller.run(TRACE)

    assert status["error"].endswith(LOST)
    assert status["steps"][0]["payment"]["status"] == "paid"
    assert sent(rig.settled(status["task_id"]), "refund").moved == 18000
    assert (rig.earned_since(before), caller.spent) == ({"trace": 10000}, 12000)


def test_an_agent_that_collects_late_is_deducted_from_the_refund(rig, caller):
    held = []
    rig["trace"].on_paid(lambda seen, forward: held.append(forward) or replying(400)(seen, forward))
    task_id = caller.run(TRACE)["task_id"]
    assert held[0]().status_code == 200

    assert (sent(rig.settled(task_id), "refund").moved, caller.spent) == (18000, 12000)


@pytest.mark.deep
class TestWaiting:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_rig(cls):
        agents = {"forge": {"timeout_seconds": TIMEOUT}}
        with open_rig({"AuthorizationSeconds": "15"}, agents) as opened:
            yield opened

    @pytest.mark.parametrize(
        ("behave", "error", "paid"),
        [
            (proxy.dripping(400), "HTTP 400 from agent", 0),
            (
                proxy.dripping(),
                f"The agent timed out after {TIMEOUT} s. The agent may yet collect its payment",
                0,
            ),
            (
                then(proxy.hanging(TIMEOUT + 2)),
                f"The agent timed out after {TIMEOUT} s. {LOST}",
                20000,
            ),
        ],
        ids=["a dripping error", "a dripping answer", "paid, then silent"],
    )
    def test_a_slow_answer_fails_its_step(self, rig, caller, behave, error, paid):
        assert_forge_fails(rig, caller, behave, error, paid)

    def test_a_refund_waits_until_the_chain_shows_an_authorization_expired(self, rig, caller):
        rig["forge"].on_paid(replying(400))
        task = rig.settled(caller.run(TRACE_FORGE)["task_id"])

        assert sent(task, "refund").signed_at >= int(
            rig["forge"].paid[0].authorization["validBefore"]
        )
        assert (task.hold.payment_for("1").status, caller.spent) == ("unpaid", 12000)
