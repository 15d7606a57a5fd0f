"""The changes that can happen to a task, one at a time."""

import pytest

from pipeline_core.infra.stored import Blob
from pipeline_core.language.plan import Callback, Choice, Step, ancestors_of
from pipeline_core.money.transfer import Paid, Refused, Unknown
from pipeline_core.protocol import limits
from pipeline_core.runs.model.advance import Fail, Run, Skip, always_run
from pipeline_core.runs.model.call import CANCELED, INTERNAL_ERROR, OUTPUTS_TOO_LARGE, Job, Result
from pipeline_core.runs.model.task import Delivery
from pipeline_core.runs.store.formats import in_a_line
from tests.runs.test_advance import DONE, FAILED, task_of, transfer

A, B = Choice(agent="a", ceiling=100), Choice(agent="b", ceiling=30)


def step(*choices, **fields):
    return Step(id="s", choices=list(choices or [A]), **fields)


def paid(*steps, opener=always_run):
    task = task_of(list(steps))
    task.settle_charge(Paid("0x1", task.hold.charge.amount), 0, opener)
    return task


def statuses(task):
    return [(progress.status, progress.failure) for progress in task.run.steps]


@pytest.mark.parametrize(
    ("settlement", "status", "calls"),
    [(Paid("0x1", 1), "queued", ["0"]), (Unknown(), "queued", []), (Refused("no"), "failed", [])],
)
def test_a_call_starts_only_once_the_charge_is_paid(settlement, status, calls):
    task = task_of([step()])
    task.settle_charge(settlement, 0, always_run)
    assert (task.status, list(task.run.calls)) == (status, calls)


@pytest.mark.parametrize("follow", [True, False])
def test_a_void_sale_stays_open_only_if_its_payment_may_land(follow):
    task = task_of([step()])
    task.plan.callback = Callback(url="https://receiver.example/")
    task.void(0, follow=follow)
    assert (task.hold.void, task.hold.can_close, task.webhook) == (True, not follow, None)


def test_a_paid_sale_cannot_be_voided():
    task = paid(step())
    task.void(0, follow=False)
    assert (task.hold.void, task.run.stop) == (False, None)


def test_a_step_is_priced_for_every_agent_on_every_item_that_it_lacks():
    fan_out = step(A, B, max_items=5, carried=2)
    assert (fan_out.possible_calls, fan_out.ceiling) == (6, 390)
    assert (step(A, B).possible_calls, step(A, B).ceiling) == (2, 130)


def test_a_list_is_a_line_of_steps_with_distinct_names():
    steps = in_a_line([A, B, A])
    assert [(s.id, s.waits) for s in steps] == [("a", []), ("b", [0]), ("a_2", [1])]
    assert ancestors_of([*steps, step(), step(waits=[2])], 4) == [0, 1, 2]


def test_ten_calls_run_at_once_shared_evenly_between_steps():
    task = paid(step(max_items=20), step(max_items=20), opener=lambda *_: Run(20))
    assert [len(task.run.calls_of(index)) for index in (0, 1)] == [5, 5]


def test_each_agent_is_tried_in_turn_and_the_last_failure_ends_the_task():
    task = paid(step(A, B), step(waits=[0]))
    task.record("0", FAILED, 1)
    assert [(c.key, c.agent, c.after) for c in task.run.in_flight] == [("0-f1", "b", "0")]

    task.record("0-f1", Result(failure="timeout"), 2)
    assert statuses(task) == [("failed", "timeout"), ("waiting", None)]
    assert (task.status, task.run.steps[0].cause) == ("failed", "0-f1")


@pytest.mark.parametrize(
    ("optional", "items", "ends", "status"),
    [
        (True, 2, "completed", "completed"),
        (True, 1, "failed", "completed"),
        (True, None, "failed", "completed"),
        (False, 1, "failed", "failed"),
    ],
)
def test_an_optional_step_may_fail_and_an_optional_fan_out_lose_items(
    optional, items, ends, status
):
    task = paid(step(optional=optional, max_items=items), opener=lambda *_: Run(items))
    for call, result in zip(task.run.in_flight, [FAILED, DONE], strict=False):
        task.record(call.key, result, 1)
    assert (task.run.steps[0].status, task.status) == (ends, status)


@pytest.mark.parametrize(
    ("opening", "calls"), [(Skip(), ["1"]), (Run(0), ["1"]), (Fail("bad"), [])]
)
def test_a_step_that_makes_no_call_ends_at_once(opening, calls):
    task = paid(step(), step(waits=[0]), opener=lambda _, index: Run() if index else opening)
    assert list(task.run.calls) == calls


def test_after_a_stop_only_a_call_that_has_signed_may_sign_again():
    task = paid(step(), step())
    task.authorize("0", transfer(50), 10)
    task.stop(CANCELED, 1)
    task.authorize("0", transfer(70), 20)
    task.authorize("1", transfer(70), 20)

    signed, unsigned = task.run.in_flight
    assert (task.hold.payment_for("0").amount, signed.attempts, signed.sent) == (70, [10, 20], True)
    assert (task.hold.payment_for("1"), unsigned.sent) == (None, False)


def test_a_stop_that_comes_after_the_last_call_began_changes_nothing():
    task = paid(step())
    task.stop(CANCELED, 1)
    task.record("0", DONE, 2)
    assert (task.status, task.run.calls["0"].sent) == ("completed", True)


def test_a_dead_strand_is_blamed_on_its_step_unless_its_answer_was_stored():
    lost, stored = paid(step(), step()), paid(step(), step(waits=[0]))
    lost.abandon("1", None, 1)
    lost.record("0", FAILED, 2)
    stored.abandon("0", DONE, 1)

    assert (lost.run.stop.step, lost.run.calls["1"].has_result) == (1, False)
    assert statuses(stored) == [("completed", None), ("failed", INTERNAL_ERROR)]


def test_a_dead_strand_never_completes_a_task_whose_output_is_unchecked():
    task = paid(step())
    task.plan.output = Blob(size=1, inline=b"1")
    task.abandon("0", DONE, 1)
    assert (task.status, task.run.stop.code) == ("partial", INTERNAL_ERROR)


def test_a_call_whose_agent_took_a_job_stays_in_flight_with_its_payment_noted():
    task = paid(step())
    task.authorize("0", transfer(50), 10)
    task.record("0", Result(job=Job(url="u", began=0, pause=1), transaction="0x2", sent=True), 1)

    [call] = task.run.in_flight
    assert (call.polled, call.attempts, call.sent, call.has_result) == (True, None, True, False)
    assert (task.hold.cost, task.hold.payments[0].final) == (50, False)


@pytest.mark.parametrize(("size", "failure"), [(2, None), (3, OUTPUTS_TOO_LARGE)])
def test_outputs_may_fill_the_limit_and_not_pass_it(size, failure):
    task = paid(step(), step())
    task.record("0", Result(output=Blob(size=limits.TASK_OUTPUT_BYTES - 2)), 1)
    task.record("1", Result(output=Blob(size=size)), 1)
    assert task.run.calls["1"].failure == failure


@pytest.mark.parametrize(
    ("fate", "erase_at"), [(None, None), ("delivered", 101), ("dead", 200 + 3 * 86_400)]
)
def test_data_is_kept_for_its_lifetime_and_while_a_webhook_may_need_it(fate, erase_at):
    task = paid(step())
    task.plan.callback = Callback(url="https://receiver.example/")
    assert (task.webhook, task.erase_at, task.expired(10**9)) == (None, None, False)

    task.record("0", DONE, 100)
    task.delivery = Delivery(fate, changed_at=200)
    assert (task.erase_at, task.expired(100.5), task.expired(101)) == (erase_at, False, True)


def test_secrets_and_payloads_stay_out_of_what_may_be_logged():
    with pytest.raises(ValueError, match="attempts") as refusal:
        Callback(url="u", attempts="private")
    shown = [
        Callback(url="private", secret="private"),
        Job(url="private", token="private", began=0, pause=1),
        Blob(size=7, inline=b"private"),
    ]
    assert "private" not in f"{shown} {refusal.value}"


def test_a_call_that_paid_nothing_ends_whatever_receipt_its_agent_shows():
    task = paid(step())
    task.begin()
    assert task.status == "running"

    task.record("0", Result(output=Blob(size=2), transaction="0x2", reused=True), 1)
    assert (task.status, task.hold.cost, task.run.calls["0"].reused) == (
        "completed",
        0,
        True,
    )
