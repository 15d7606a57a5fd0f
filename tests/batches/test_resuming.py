import pytest

from pipeline_core.batches.rows import row_id
from tests.batches.outcomes import failing, totals
from tests.harness.batches import (
    ROW,
    WORKFLOW_FEE,
    asked,
    batch,
    numbered,
    rows_of,
    step,
)
from tests.harness.parties import reply
from tests.harness.world import CALLBACK

DAY = 24 * 3600
EACH = [step(for_each="{{ payload.n }}", input={"n": "{{ item }}"})]


def test_a_resume_buys_only_the_calls_that_are_left(world):
    world.b.work = failing(1)
    steps = [step(), step("b", needs=["a"])]
    first = world.run(batch(4, steps, concurrency=1, budget=WORKFLOW_FEE + 2 * (ROW + 1250)))
    world.sweep(after=700)
    world.b.work = dict
    again = world.run({"resume": first["task_id"]})
    assert (again["status"], totals(again)) == ("completed", [4, 0, 0, 0])
    assert (asked(world.a), asked(world.b)) == ([0, 1, 2, 3], [0, 1, 1, 2, 3])
    rows = rows_of(world, again)
    assert [row["output"] for row in rows] == numbered(0, 1, 2, 3)
    assert [row["cost"] for row in rows] == [0, ROW, ROW + 1250, ROW + 1250]


def test_a_trial_of_the_first_rows_is_reused_by_the_whole_run(world):
    trial = world.run(batch(2))
    whole = world.run(batch(rows=numbered(5, 1, 0), resume=trial["task_id"]))
    assert sorted(asked(world.a)) == [0, 1, 5]
    assert [row["output"] for row in rows_of(world, whole)] == numbered(5, 1, 0)
    assert whole["spent"] == WORKFLOW_FEE + ROW


def test_a_resume_with_a_new_output_makes_every_row_anew_from_the_old_calls(world):
    first = world.run(batch(2))
    workflow = {"steps": [step()], "output": {"seen": "{{ a.n }}"}}
    again = world.run({"resume": first["task_id"], "workflow": workflow})
    assert [row["output"] for row in rows_of(world, again)] == [{"seen": 0}, {"seen": 1}]
    assert len(world.a.inputs) == 2


@pytest.mark.parametrize("rows", [numbered(0), None])
def test_redo_buys_a_step_again_and_no_other(world, rows):
    request = {"workflow": {"steps": [step(), step("b")]}, "payload": {"n": 0}, "rows": rows}
    world.run({"resume": world.run(request)["task_id"], "redo": ["b"]})
    assert (asked(world.a), asked(world.b)) == ([0], [0, 0])


def test_reused_rows_last_as_long_as_the_batch_that_shows_them(world):
    first = world.run(batch(1))
    world.sweep(after=5 * DAY)
    again = world.run(batch(2, resume=first["task_id"]))
    world.sweep(after=3 * DAY)
    assert [row["output"] for row in rows_of(world, again)] == numbered(0, 1)
    world.sweep(after=5 * DAY)
    assert world.task(row_id(first["task_id"], 0)).kept is None


def test_rows_that_fail_again_do_not_keep_a_resume_from_the_rest(world):
    world.a.work = failing(0, 2, 4)
    first = world.run(batch(8, concurrency=1, max_failures=2, budget=WORKFLOW_FEE + 5 * ROW))
    world.sweep(after=700)
    world.sweep(after=700)
    assert totals(world.status(first["task_id"])) == [4, 3, 0, 1]
    assert totals(world.run({"resume": first["task_id"]})) == [5, 3, 0, 0]


def test_a_whole_run_is_priced_for_rows_larger_than_those_of_its_trial(world):
    trial = world.run(batch(steps=EACH, rows=numbered([0])))
    whole = world.run({"resume": trial["task_id"], "rows": numbered([0], [1, 2, 3, 4])})
    assert (whole["status"], sorted(asked(world.a))) == ("completed", [0, 1, 2, 3, 4])


def test_a_resume_that_only_its_old_rows_can_price_asks_its_payer_for_a_budget(world):
    first = world.run(batch(rows=numbered([1, 2, 3])))["task_id"]
    request, before = {"resume": first, "workflow": {"steps": EACH}}, world.spent
    assert (world.buy(request).json.get("code"), world.spent) == ("budget_too_low", before)
    again = world.run(request | {"budget": 50_000})
    assert (again["status"], again["spent"]) == ("completed", WORKFLOW_FEE + 250 + 3 * 1250)


def test_a_row_is_resumed_only_with_its_batch(world):
    first = world.run(batch(1))["task_id"]
    refusal = world.post({"resume": row_id(first, 0)})
    assert (refusal.status, first in refusal.json["error"]) == (400, False)


def test_rows_of_a_resume_that_has_expired_are_not_taken_for_done(world):
    first = world.run(batch(2, budget=WORKFLOW_FEE + ROW))["task_id"]
    world.receiver.answers = [reply(410)] * 3
    world.run(
        {"resume": first, "keep_seconds": 1, "callback_url": CALLBACK, "callback_secret": "s"}
    )
    world.sweep(after=700)
    again = world.run({"resume": first})
    assert [row["output"] for row in rows_of(world, again)] == numbered(0, 1)


def test_a_resume_collects_the_jobs_that_a_cancel_left(world, stall):
    stall.answer = lambda _: reply(202, {}, location="/job")
    stall.pages["https://stall.example/job"] = [reply(202, {})]
    task_id = world.submit(batch(3, [step("stall")], concurrency=2))
    for _ in range(4):
        world.step()
    world.cancel(task_id)
    world.work()
    assert (totals(world.status(task_id)), len(stall.paid)) == ([0, 2, 0, 1], 2)
    stall.pages["https://stall.example/job"] = [reply(200, {"done": 1})]
    again = world.run({"resume": task_id})
    assert [row["output"] for row in rows_of(world, again)] == [{"done": 1}] * 3
    assert len(stall.paid) == 3


def test_a_resume_that_never_began_shows_the_same_in_its_rows_as_in_its_status(world):
    task_id = world.submit({"resume": world.run(batch(1))["task_id"]})
    del world.executions.states[task_id]
    world.sweep(after=60)
    status = world.status(task_id)
    assert (totals(status), rows_of(world, status)[0]["status"]) == ([0, 0, 0, 1], "not_run")


def test_a_seller_that_was_down_does_not_read_as_one_that_found_nothing(world):
    world.a.work = lambda given: reply(500, {"error": "oops"}) if given["n"] == 1 else given
    first = world.run(batch(2, [step(optional=True, accept="{{ output.n > `0` }}")]))
    nothing, down = rows_of(world, first)
    assert (nothing["status"], nothing["error"]) == ("completed", None)
    assert (down["status"], down["error_code"]) == ("completed", "http_500")

    world.a.work = dict
    again = world.run({"resume": first["task_id"]})
    assert [(row["output"], row["error"]) for row in rows_of(world, again)] == [
        (None, None),
        ({"n": 1}, None),
    ]
    assert asked(world.a).count(0) == 1
