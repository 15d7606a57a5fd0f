"""Paying agents: money rules 5 and 6."""

import pytest
from botocore.exceptions import ClientError

from pipeline_core.infra import aws
from pipeline_core.infra.http import TimedOut
from tests.harness.parties import reply

A, AB = {"pipeline": ["a"]}, {"pipeline": ["a", "b"], "payload": {"n": 1}}


def test_an_agent_that_names_another_payee_is_not_paid(world):
    world.a.pay_to = "0x" + "66" * 20
    assert "names another payee" in world.run(A)["error"]
    assert world.a.authorizations == []


@pytest.mark.parametrize(("price", "earned"), [(1001, 0), (1000, 1000), (999, 999)])
def test_an_agent_is_paid_up_to_its_pinned_price_and_no_more(world, price, earned):
    world.a.price = price
    assert world.run(A)["status"] == ("completed" if earned else "failed")
    assert world.a.earned == earned


def test_a_price_that_rises_after_the_sale_is_not_paid(world):
    task_id = world.submit(A)
    world.a.price = world.entries["a"]["max_price"] = 5000
    world.deploy()
    world.work()

    assert "over its maximum of 1000" in world.status(task_id)["error"]
    assert world.a.earned == 0


def test_terms_remembered_from_a_dearer_task_are_not_signed_for_a_cheaper_one(world):
    world.entries["cheap"] = world.entries["a"] | {"max_price": 500}
    world.deploy()
    world.run(A)
    assert world.run({"pipeline": ["cheap"]})["status"] == "failed"
    assert world.a.earned == 1000


def test_a_task_keeps_the_entries_that_it_was_sold_with(world):
    task_id = world.submit(AB)
    world.step()
    del world.entries["a"], world.entries["b"]
    world.deploy()
    world.work()
    assert world.status(task_id)["status"] == "completed"


def test_retries_use_one_nonce_and_the_whole_timeout(world):
    began = world.clock.now()
    world.a.work = lambda _: reply(503) if world.clock.now() < began + 45 else {"ok": True}

    assert world.run(A)["status"] == "completed"
    assert len({signed.nonce for signed in world.a.authorizations}) == 1
    assert world.a.earned == 1000


def test_an_authorization_outlasts_the_agents_timeout(world):
    slow = world.add_seller("slow", timeout_seconds=300)
    slow.work = lambda _: world.clock.sleep(295) or {}
    assert world.run({"pipeline": ["slow"]})["status"] == "completed"


def test_the_first_error_is_told_and_not_only_the_last(world):
    answers = [reply(500, {"error": "the model is down"}), reply(400, {"error": "seen before"})]
    world.a.work = lambda _: answers.pop(0)
    error = world.run(A)["error"]
    assert error.index("the model is down") < error.index("seen before")


def test_an_agent_that_collects_and_never_answers_is_paid_once(world):
    def collect_and_hang(_):
        world.token.move(world.a.authorizations[-1])
        raise TimedOut("timed out")

    world.a.work = collect_and_hang
    status = world.run(A)

    assert "was paid, but its answer was lost" in status["error"]
    assert (world.a.earned, world.spent) == (1000, 3000)


def test_an_answer_that_was_paid_for_outlasts_a_throttled_table(world):
    def throttle(**_):
        if world.clock.now() < until:
            raise ClientError({"Error": {"Code": "ThrottlingException"}}, "PutItem")

    until = world.clock.now() + 4
    world.a.work = lambda _: (
        aws.dynamodb().meta.events.register("before-call.dynamodb.PutItem", throttle) or {"x": 1}
    )
    assert world.run(A)["final_output"] == {"x": 1}
    assert len(world.a.inputs) == 1


def test_a_call_that_is_run_again_is_not_bought_again(world):
    task_id = world.submit(AB)
    first, again = (world.parts.run_call(task_id, "0") for _ in range(2))
    assert first == again == {"task_id": task_id, "next": "step", "index": 1}
    assert len(world.a.inputs) == 1
