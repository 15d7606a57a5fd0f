"""A workflow pays for the time of an agent whose entry says that it is slow, and for no other."""

import pytest

from pipeline_core.infra.http import Unreachable
from tests.harness.slow import answer_after, sell_jobs
from tests.harness.workflows import flow, kept, step

BODY = flow(step("a", input={}))


def declare(world, seconds, **entry):
    world.entries["a"] |= {"takes_seconds": seconds, **entry}
    world.deploy()


@pytest.mark.parametrize(
    ("seconds", "timeout", "fee"),
    [(30, 60, 600), (60, 3, 1200), (200, 300, 4000), (3600, 60, 4740)],
)
def test_the_quote_sets_the_fee_aside_for_each_possible_call(world, seconds, timeout, fee):
    declare(world, seconds, timeout_seconds=timeout)
    quote = world.quote(flow(step("x", ["b", "a"], for_each=[1, 2, 3], input={}))).json
    assert (quote["wait_fee"], quote["price"]) == (3 * fee, kept(6, 6000) + 3 * fee)


@pytest.mark.parametrize(
    ("slow", "seconds", "fee"),
    [(answer_after, 0, 0), (answer_after, 50, 1000), (sell_jobs, 60, 1202), (sell_jobs, 900, 1260)],
)
def test_only_the_time_taken_is_kept_and_no_more_than_was_quoted(world, slow, seconds, fee):
    declare(world, 120)
    slow(world, seconds)
    status = world.run(BODY)

    assert (status["status"], status["payment"]["amount"]) == ("completed", kept(1, 1000) + 1260)
    assert (status["payment"]["fees"], world.spent) == (kept(1, fee), kept(1, 1000) + fee)


def test_an_agent_that_declares_nothing_pays_nothing_for_its_time(world):
    sell_jobs(world, 60)
    body = flow(step("x", ["a", "b"], input={}))
    assert "wait_fee" not in world.quote(body).json
    assert (world.run(body)["status"], world.spent) == ("completed", kept(1, 1000))


def test_time_spent_failing_to_connect_is_free(world):
    def unreachable(*_):
        raise Unreachable("could not connect")

    declare(world, 120)
    world.internet["a.example"] = unreachable
    assert world.run(BODY)["payment"]["fees"] == kept(0, 0)


def test_a_list_keeps_its_flat_price(world):
    flat = world.quote({"pipeline": ["a"]}).json["price"]
    declare(world, 120)
    sell_jobs(world, 60)
    assert (world.run({"pipeline": ["a"]})["status"], world.spent) == ("completed", flat)


def test_a_resume_sets_nothing_aside_for_a_call_that_it_carries_over(world):
    declare(world, 120)
    task_id = world.submit(flow(step("a", input={}), step("b", input={}, needs=["a"])))
    world.step()
    world.cancel(task_id)
    world.work()
    assert world.quote({"resume": task_id}).json["price"] == kept(1, 1000)
