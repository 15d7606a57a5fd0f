"""How a task ends: it is `completed` only if its result is the one that was asked for."""

from datetime import datetime

import pytest

from pipeline_core.protocol import limits
from tests.harness.parties import reply
from tests.harness.workflows import failing, flow, kept, states, step

DIVIDING = flow(step("a", input={"n": 0}), output={"share": "{{ divide(`1`, a.n) }}"})


def each(id_, rows, **fields):
    return step(id_, for_each=list(rows), input={"n": "{{ item }}"}, **fields)


def test_an_output_that_cannot_be_filled_ends_the_task_as_partial(world):
    status = world.run(DIVIDING)

    assert (status["status"], status["error_code"]) == ("partial", "output_failed")
    assert (status["final_output"], status["steps"][0]["output"]) == (None, {"n": 0})
    assert status["error"].startswith("output.share")
    assert "failed_step" not in status


def test_a_rehearsal_agrees_that_the_output_would_fail(world):
    quote, status = world.quote(DIVIDING | {"mocks": {"a": {"n": 0}}}).json, world.run(DIVIDING)
    assert [quote[name] for name in ("status", "error_code", "error")] == [
        status[name] for name in ("status", "error_code", "error")
    ]


def test_a_rehearsal_does_not_judge_an_output_that_lacks_its_mocks(world):
    body = flow(step("a", input={}), output="12 {{ a.unit }}", mocks={})
    assert world.quote(body).json.keys().isdisjoint({"status", "error"})


def test_a_rehearsal_does_not_complete_a_fan_out_with_a_failed_item(world):
    body = flow(each("a", [1, 2]), output="{{ sum(a[].n) }}", mocks={"a": [None, {"n": 1}]})
    assert "status" not in world.quote(body).json


def test_a_corrected_output_costs_no_call(world):
    corrected = flow(step("a", input={"n": 0}), output="{{ a.n }}")
    old = world.run(DIVIDING)["task_id"]
    assert world.run({"resume": old, **corrected})["final_output"] == 0
    assert len(world.a.inputs) == 1


@pytest.mark.parametrize("fields", [{}, {"for_each": [1]}], ids=["a step", "an item"])
def test_a_cancel_that_cuts_an_optional_calls_retries_short_is_canceled(world, fields):
    task_id = world.submit(flow(step("a", input={}), step("b", optional=True, **fields)))
    world.b.work = lambda _: (world.cancel(task_id), reply(500))[1]
    world.work()

    status = world.status(task_id)
    assert (status["status"], status["error_code"]) == ("partial", "canceled")
    assert status["steps"][1]["calls"][0]["error"].startswith("HTTP 500")


def test_a_cancel_that_costs_nobody_a_turn_changes_nothing(world):
    task_id = world.submit(flow(step("a", input={}), step("b", optional=True)))
    world.b.work = lambda sent: (world.cancel(task_id), failing(sent))[1]
    world.work()
    assert world.status(task_id)["status"] == "completed"


@pytest.mark.parametrize(
    ("last", "mock", "result"),
    [({"optional": True}, None, None), ({"when": "{{ `false` }}"}, {}, {"n": 1})],
    ids=["failed", "skipped"],
)
def test_the_result_is_that_of_the_last_step_that_ran(world, last, mock, result):
    world.b.work = failing
    body = flow(step("a", input={"n": 1}), step("b", **last))

    assert world.run(body)["final_output"] == result
    assert world.quote(body | {"mocks": {"a": {"n": 1}, "b": mock}}).json["output"] == result


def test_an_optional_fan_out_whose_every_item_failed_is_null(world):
    world.a.work = failing
    status = world.run(flow(each("a", [1, 2], optional=True), output={"n": "{{ sum(a[].n) }}"}))
    assert (states(status), status["steps"][0]["output"]) == ({"a": "failed"}, None)
    assert status["final_output"] in (None, {"n": None})


def test_a_task_says_how_many_optional_calls_failed(world):
    world.a.work = lambda sent: failing(sent) if sent["n"] % 2 else sent
    world.b.work = failing
    rescued = step("rescued", ["b", "c"], input={}, optional=True)
    status = world.run(flow(each("a", range(5), optional=True), step("b", optional=True), rescued))

    assert (status["status"], status["failed_calls"]) == ("completed", 3)
    assert "3 optional calls failed: 2 in a, 1 in b." in status["warnings"]
    assert world.run(flow(step("c", input={})))["failed_calls"] == 0


@pytest.mark.parametrize("by_cancel", [False, True])
def test_the_items_that_were_paid_for_can_be_read_when_their_step_fails(world, by_cancel):
    task_id = world.submit(flow(each("a", range(4))))

    def work(sent):
        if sent["n"] == 1 and by_cancel:
            world.cancel(task_id)
        return failing(sent) if sent["n"] == 2 else sent

    world.a.work = work
    world.work()

    [entry] = world.status(task_id)["steps"]
    assert (entry["status"], entry["output"]) == ("failed", None)
    assert [call["output"] for call in entry["calls"] if "output" in call] == [{"n": 0}, {"n": 1}]


def test_buying_stops_at_the_limit_on_outputs_and_every_answer_can_be_read(world, monkeypatch):
    monkeypatch.setattr(limits, "TASK_OUTPUT_BYTES", 24_000)
    world.a.work = lambda _: "x" * 998
    status = world.run(flow(each("a", range(60), optional=True)))

    assert (status["status"], status["error_code"]) == ("failed", "outputs_too_large")
    assert len([call for call in status["steps"][0]["calls"] if "output" in call]) == 25
    assert world.spent == kept(25, 25_000)


def test_a_call_of_a_fan_out_reads_only_its_own_item(world, monkeypatch):
    pages = [{"n": n, "page": "x" * 20_000} for n in range(12)]
    over_payload = step("a", for_each="{{ payload.pages }}", input={"n": "{{ item }}"})
    over_a = step("b", for_each="{{ a }}", max_items=12, input={"n": "{{ item.n.n }}"})
    blobs, read = type(world.parts.blobs), []
    get = blobs.get
    monkeypatch.setattr(blobs, "get", lambda *a: read.append(len(got := get(*a))) or got)
    task_id = world.submit(flow(over_payload, over_a, payload={"pages": pages}))
    world.work()

    assert world.task(task_id).run.outcome == "completed"
    assert [sent["n"] for sent in world.b.inputs] == list(range(12))
    assert sum(read) < 6 * 12 * 20_000


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ({"pipeline": ["a"]}, 600),
        (flow(step("a")), 86_400),
        (flow(step("a"), keep_seconds=5), 5),
    ],
)
def test_an_ended_status_says_when_it_expires(world, body, seconds):
    task_id = world.submit(body)
    assert world.status(task_id).get("expires_at") is None
    world.work()
    status = world.status(task_id)
    ended, expires = (datetime.fromisoformat(status[n]) for n in ("completed_at", "expires_at"))

    assert (expires - ended).total_seconds() == seconds
    world.clock.sleep(seconds - 1)
    assert world.poll(task_id).status == 200
    world.clock.sleep(1)
    assert world.poll(task_id).status == 404


def test_a_lists_quote_names_the_cheaper_way(world):
    quote = world.quote({"pipeline": ["a"]}).json
    assert (quote["price"], quote["workflow_price"]) == (30_000, 4250)
    assert "0.00425 USDC as a workflow" in quote["warnings"][0]

    world.add_seller("dear", price=29_000)
    assert world.quote({"pipeline": ["dear"]}).json["warnings"] == []
