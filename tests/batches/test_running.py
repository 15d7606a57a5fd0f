from unittest.mock import patch

import pytest

from pipeline_core.batches import rows as row_store
from pipeline_core.batches import turns
from pipeline_core.batches.recipe import Recipe
from pipeline_core.batches.run import Batches
from pipeline_core.protocol import limits
from tests.batches.outcomes import failing, totals
from tests.harness.batches import (
    CALL_FEE,
    ROW,
    RUN_FEE,
    WORKFLOW_FEE,
    asked,
    batch,
    numbered,
    rows_of,
    step,
)
from tests.harness.parties import reply
from tests.harness.world import CALLBACK


def test_each_row_gets_its_own_result_for_one_charge(world):
    webhook = {"callback_url": CALLBACK, "callback_secret": "a secret"}
    status = world.run(batch(3, payload={"n": "hidden by each row"}, **webhook))
    assert (status["status"], totals(status)) == ("completed", [3, 0, 0, 0])
    assert [(r["output"], r["cost"]) for r in rows_of(world, status)] == [
        ({"n": n}, ROW) for n in range(3)
    ]
    assert status["spent"] == world.spent == WORKFLOW_FEE + 3 * ROW
    assert status["payment"]["fees"] == world.profit == WORKFLOW_FEE + 3 * (RUN_FEE + CALL_FEE)
    assert [one["rows"] for one in world.receiver.deliveries] == [status["rows"]]


def test_rows_start_in_order_and_no_more_at_once_than_asked(world):
    task_id, most = world.submit(batch(7, concurrency=3)), 0
    while world.executions.states:
        world.step()
        most = max(most, world.status(task_id)["rows"]["running"])
    assert most == 3
    assert sorted(asked(world.a)[:3]) == [0, 1, 2]
    assert asked(world.a)[3:] == [3, 4, 5, 6]


def test_equal_rows_are_bought_once(world):
    rows = [{"n": 1, "m": 2}, {"n": 2}, {"m": 2, "n": 1}]
    status = world.run(batch(rows=rows))
    first, _, copy = rows_of(world, status)
    assert (sorted(asked(world.a)), totals(status)) == ([1, 2], [3, 0, 0, 0])
    assert (copy["output"], copy["cost"], copy["reused"]) == (first["output"], 0, True)
    assert status["payment"]["amount"] == WORKFLOW_FEE + 2 * ROW


def test_a_bad_row_fails_alone_and_the_rest_comes_back_in_one_refund(world):
    world.a.work = failing(1)
    status = world.run(batch(rows=[*numbered(0, 1, 2), {"other": 3}]))
    world.sweep(after=700)
    world.sweep(after=60)
    status, rows = world.status(status["task_id"]), rows_of(world, status)
    assert (status["status"], status["error_code"]) == ("partial", "rows_failed")
    assert [row["status"] for row in rows] == ["completed", "failed", "completed", "failed"]
    assert (rows[1]["error_code"], rows[1]["cost"], rows[3]["cost"]) == ("http_400", 500, 0)
    assert status["payment"]["refund"]["amount"] == 1000
    assert world.spent == status["spent"] == WORKFLOW_FEE + sum(row["cost"] for row in rows)


def test_a_row_with_nothing_to_do_pays_only_for_running(world):
    status = world.run(batch(25, [step(**{"if": "{{ payload.n == `24` }}"})], concurrency=2))
    assert (status["status"], asked(world.a)) == ("completed", [24])
    assert world.spent == WORKFLOW_FEE + 24 * RUN_FEE + ROW


def test_a_batch_stops_where_its_budget_ends(world):
    status = world.run(batch(5, budget=WORKFLOW_FEE + 3 * ROW - 1))
    assert (status["error_code"], totals(status)) == ("budget_spent", [2, 0, 0, 3])
    assert [row["status"] for row in rows_of(world, status)][1:3] == ["completed", "not_run"]
    assert world.spent == WORKFLOW_FEE + 2 * ROW


def test_what_a_row_does_not_use_pays_for_later_rows(world):
    steps, worst = [step() | {"agent": ["a", "b"]}], ROW + CALL_FEE + 1000
    status = world.run(batch(4, steps, budget=WORKFLOW_FEE + 3 * ROW + worst))
    assert (status["status"], world.spent) == ("completed", WORKFLOW_FEE + 4 * ROW)


def test_money_that_a_seller_may_yet_collect_is_not_lent_again(world):
    world.a.work = failing(0)
    task_id = world.submit(batch(2, budget=WORKFLOW_FEE + 2 * ROW - 1000))
    world.work()
    assert (asked(world.a), world.status(task_id)["status"]) == ([0], "running")
    world.token.move(world.a.authorizations[0])
    world.sweep(after=700)
    status = world.status(task_id)
    assert (status["error_code"], asked(world.a)) == ("budget_spent", [0])
    assert status["spent"] == WORKFLOW_FEE + ROW


def test_money_that_a_seller_never_collected_is_lent_again(world):
    world.a.work = failing(0)
    status = world.run(batch(2, budget=WORKFLOW_FEE + 2 * ROW - 1000))
    world.sweep(after=700)
    assert totals(world.status(status["task_id"])) == [1, 1, 0, 0]


def test_a_run_of_failures_stops_it(world):
    world.a.work = failing(0, 2, 3)
    status = world.run(batch(6, concurrency=1, max_failures=2))
    assert (status["error_code"], totals(status)) == ("too_many_failures", [1, 3, 0, 2])


@pytest.mark.parametrize("steps_before", range(5))
def test_a_cancel_buys_nothing_more(world, steps_before):
    task_id = world.submit(batch(9, [step(), step("b", needs=["a"])], concurrency=2))
    for _ in range(steps_before):
        world.step()
    world.cancel(task_id)
    bought = len(world.a.inputs + world.b.inputs)
    world.work()
    status = world.status(task_id)
    assert len(world.a.inputs + world.b.inputs) == bought
    assert (status["error_code"], status["rows"]["running"]) == ("canceled", 0)
    assert (
        world.spent
        == status["spent"]
        == WORKFLOW_FEE + sum(row["cost"] for row in rows_of(world, status))
    )


def test_one_row_being_asked_to_wait_holds_back_the_next(world):
    times, answers = [], [reply(429, {}, retry_after="30")]

    def busy(given):
        times.append(world.clock.now())
        return answers.pop() if answers else given

    world.a.work = busy
    status = world.run(batch(4, [step("b"), step("a", needs=["b"])], concurrency=2))
    assert status["status"] == "completed"
    assert min(times[1:]) >= times[0] + 30


@pytest.mark.parametrize("dies_at", range(4))
def test_a_row_that_was_given_its_turn_by_a_process_that_died_still_runs(world, dies_at):
    task_id, start = world.submit(batch(4, concurrency=1)), Batches._start

    def dying(self, source, whole, index):
        if index == dies_at:
            raise SystemExit
        return start(self, source, whole, index)

    with patch.object(Batches, "_start", dying), pytest.raises(SystemExit):
        world.work()
    for name in list(world.executions.states):
        del world.executions.states[name]
        world.parts.finish(name)
    world.sweep(after=60)
    assert (world.status(task_id)["status"], asked(world.a)) == ("completed", [0, 1, 2, 3])
    assert world.spent == WORKFLOW_FEE + 4 * ROW


def test_a_row_whose_execution_dies_fails_alone(world):
    task_id = world.submit(batch(2, concurrency=1))
    world.step()
    [name] = [one for one in world.executions.states if one != task_id]
    del world.executions.states[name]
    world.parts.finish(name)
    world.work()
    first, second = world.rows(task_id).json["rows"]
    assert (first["error_code"], first["cost"]) == ("internal_error", RUN_FEE)
    assert second["status"] == "completed"


def test_rows_are_read_in_pages_or_one_with_its_steps(world):
    task_id = world.run(batch(5))["task_id"]
    first = world.rows(task_id, limit=3).json
    last = world.rows(task_id, cursor=first["next_cursor"]).json
    assert [row["index"] for row in first["rows"] + last["rows"]] == [0, 1, 2, 3, 4]
    assert last["next_cursor"] is None
    [row] = world.rows(task_id, index=4).json["rows"]
    assert [one["output"] for one in row["steps"]] == [{"n": 4}]
    assert world.rows(task_id, limit=0).json["code"] == "invalid_request"
    assert world.rows(world.run({"pipeline": ["a"], "payload": {"n": 1}})["task_id"]).status == 400


def test_the_batch_item_does_not_grow_with_its_rows(world):
    ids = [world.run(batch(count))["task_id"] for count in (2, 40)]
    few, many = (len(world.task(one).item["document"]) for one in ids)
    assert many < few + 30


def test_rows_are_kept_a_week_and_erased_with_their_batch(world):
    status = world.run(batch(2))
    row = row_store.row_id(status["task_id"], 0)
    world.sweep(after=limits.BATCH_KEEP_SECONDS - 10)
    assert rows_of(world, status)[0]["output"] == {"n": 0}
    world.sweep(after=20)
    assert world.rows(status["task_id"]).status == 404
    assert (world.task(row).kept, world.task(status["task_id"]).kept) == (None, None)


def test_a_cancel_reaches_a_row_that_has_its_turn_and_is_not_yet_made(world):
    task_id, start = world.submit(batch(2, concurrency=1)), Batches._start

    def overtaken(self, source, whole, index):
        if index == 1:
            world.cancel(task_id)
        return start(self, source, whole, index)

    with patch.object(Batches, "_start", overtaken):
        world.work()
    assert (asked(world.a), world.status(task_id).get("error_code")) == ([0], "canceled")


def test_a_row_can_be_canceled_alone(world):
    task_id = world.submit(batch(2))
    world.step()
    world.cancel(row_store.row_id(task_id, 0))
    world.work()
    assert (asked(world.a), totals(world.status(task_id))) == ([1], [1, 1, 0, 0])


def test_the_refund_comes_even_if_the_rows_are_erased_first(world):
    world.a.work = failing(1)
    world.run(batch(2, keep_seconds=1))
    world.sweep(after=10)
    world.deploy()
    world.sweep(after=700)
    world.sweep(after=60)
    assert world.spent == WORKFLOW_FEE + 2 * ROW - 1000


@pytest.mark.parametrize("lands", [True, False])
def test_no_row_starts_before_an_unknown_charge_has_landed(world, lands):
    world.facilitator.instead = lambda _: reply(500)
    task_id = world.buy(batch(2)).json["task_id"]
    world.facilitator.instead = None
    world.step()
    assert not world.a.inputs
    if lands:
        world.token.move(world.facilitator.settlements[0])
    world.work()
    assert totals(world.status(task_id)) == ([2, 0, 0, 0] if lands else [0, 0, 0, 2])
    assert world.spent == lands * (WORKFLOW_FEE + 2 * ROW)


def test_a_long_run_of_bad_rows_is_passed_over_a_part_at_a_time(world, monkeypatch):
    monkeypatch.setattr(row_store, "MOST_CHECKED", 1)
    task_id = world.submit(batch(rows=[{"n": 0}, *({"other": n} for n in range(8))]))
    script_for = Recipe.script_for
    monkeypatch.setattr(
        Recipe, "script_for", lambda *given: world.clock.sleep(4) or script_for(*given)
    )
    world.step()
    assert 0 < world.status(task_id)["rows"]["failed"] < 8
    for _ in range(3):
        world.sweep(after=60)
    assert totals(world.status(task_id)) == [1, 8, 0, 0]


def test_two_rows_that_end_together_give_out_each_turn_once(world):
    task_id, count_row, overtaken = world.submit(batch(5, concurrency=2)), turns.count_row, []

    def racing(*given):
        if not overtaken:
            overtaken.append(True)
            world.step(row_store.row_id(task_id, 1))
        count_row(*given)

    world.step()
    with patch.object(turns, "count_row", racing):
        world.step(row_store.row_id(task_id, 0))
    assert totals(world.status(task_id)) == [2, 0, 2, 1]
    world.work()
    assert (sorted(asked(world.a)), world.spent) == ([0, 1, 2, 3, 4], WORKFLOW_FEE + 5 * ROW)


def test_a_refused_charge_runs_no_row(world):
    world.facilitator.instead = lambda _: reply(
        400, {"success": False, "errorReason": "invalid_exact_evm_insufficient_funds"}
    )
    assert world.buy(batch(2)).status == 402
    world.sweep(after=700)
    assert (world.a.inputs, world.spent) == ([], 0)


def test_a_batch_counts_the_optional_calls_that_its_rows_lost(world):
    world.b.work = failing(0, 2)
    status = world.run(batch(3, [step(), step("b", optional=True)]))
    assert (status["status"], status["failed_calls"]) == ("completed", 2)
    assert status["warnings"] == ["2 optional calls failed: 2 in b."]
