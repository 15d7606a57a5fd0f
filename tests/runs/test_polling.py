"""A job is polled seldom enough to be cheap, and often enough for its result to be prompt."""

import pytest

from tests.harness.parties import reply
from tests.harness.slow import sell_jobs
from tests.harness.workflows import flow, step

BODY = flow(step("a", input={}))


@pytest.mark.parametrize(("seconds", "most_polls"), [(3, 3), (60, 10), (63, 11), (3600, 26)])
def test_a_result_is_late_by_at_most_half_the_jobs_time_or_five_minutes(world, seconds, most_polls):
    polls = sell_jobs(world, seconds)
    assert world.run(BODY)["status"] == "completed"
    assert len(polls) <= most_polls
    assert polls[-1] - seconds <= min(seconds / 2, 300)


def test_no_poll_comes_sooner_than_the_seller_asks(world):
    polls = sell_jobs(world, 30, pending=reply(202, {}, retry_after="20"))
    world.run(BODY)
    assert polls == [1, 21, 41]


@pytest.mark.parametrize("age", [5, 100, 800, 3000])
def test_a_cancel_ends_the_wait_within_a_minute_however_old_the_job_is(world, age):
    polls = sell_jobs(world, 3600)
    task_id = world.submit(BODY)
    while max(polls, default=0) < age:
        world.step()
    canceled_at = world.clock.now()
    world.cancel(task_id)
    world.work()

    assert world.status(task_id)["error_code"] == "canceled"
    assert world.task(task_id).run.ended_at - canceled_at <= 60


def test_a_jobs_first_polls_need_no_wait_state(world):
    polls = sell_jobs(world, 60)
    state = world.parts.run_call.through_short_waits(world.submit(BODY), "0")
    assert (polls, state["next"], state["seconds"]) == ([1, 2, 3, 5, 8, 12], "poll", 6)


def test_a_function_does_not_stay_with_a_seller_whose_answers_are_slow(world):
    polls, seller = sell_jobs(world, 600), world.internet["a.example"]
    world.internet["a.example"] = lambda *request: world.clock.sleep(40) or seller(*request)
    state = world.parts.run_call.through_short_waits(world.submit(BODY), "0")
    assert (polls, state["next"]) == ([], "poll")
