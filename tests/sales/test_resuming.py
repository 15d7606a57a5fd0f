"""A resume gives each finished call back once, to the call that it belongs to."""

from itertools import count

import pytest

from tests.harness.parties import reply
from tests.harness.workflows import failing, flow, step

DICE = step("a", for_each="{{ payload.rolls }}", input={"sides": 6}, optional=True)
A = step("a", input={"n": "{{ payload.a }}"})
B = step("b", input={"n": "{{ payload.b }}"}, needs=["a"])
C = step("c", input={"n": "{{ payload.c }}"}, needs=["b"])
CHAIN = flow(A, B, C, payload={"a": 1, "b": 2, "c": 3})


def rolling(*values):
    rolls = iter(values)
    return lambda sent: failing(sent) if (value := next(rolls)) is None else value


@pytest.mark.parametrize(
    ("first", "items", "then"),
    [
        ([1, 4, 3, 5, 2], 5, [1, 4, 3, 5, 2]),
        ([1, 4, None, 5, 2], 5, [1, 4, 6, 5, 2]),
        ([1], 3, [1, 6, 6]),
    ],
)
def test_items_with_equal_inputs_each_keep_their_own_output(world, first, items, then):
    world.a.work = rolling(*first, 6, 6)
    old = world.run(flow(DICE, payload={"rolls": [0] * len(first)}))["task_id"]
    status = world.run({"resume": old, "payload": {"rolls": [0] * items, "new": True}})
    assert status["final_output"] == then


def test_an_item_that_has_moved_is_reused_once(world):
    numbers = count(1)
    world.a.work = lambda sent: [sent["n"], next(numbers)]
    each = step("a", for_each="{{ payload.rows }}", input={"n": "{{ item }}"})
    old = world.run(flow(each, payload={"rows": ["x", "y"]}))["task_id"]

    status = world.run({"resume": old, "payload": {"rows": ["y", "z", "x", "x"]}})
    assert status["final_output"] == [["y", 2], ["z", 3], ["x", 1], ["x", 4]]


def failed_at_c(world):
    world.c.work = failing
    task_id = world.run(CHAIN)["task_id"]
    world.c.work = dict
    return task_id


def test_a_resume_that_failed_early_passes_on_what_it_never_reached(world):
    old, world.a.work = failed_at_c(world), failing
    early = world.run({"resume": old, "payload": {"a": 9, "b": 2, "c": 3}})["task_id"]
    world.a.work = dict

    assert world.run({"resume": early})["status"] == "completed"
    assert len(world.b.inputs) == 1


def test_a_second_resume_reuses_the_calls_of_the_first(world):
    old = failed_at_c(world)
    first = world.run({"resume": old})["task_id"]
    second = world.run({"resume": old})

    assert (second["final_output"], second["payment"]["amount"]) == ({"n": 3}, 3000)
    assert len(world.c.inputs) == 2  # the failure, and the first resume's
    assert [world.status(one)["resumed_by"] for one in (old, first)] == [first, second["task_id"]]


def test_a_second_resume_reuses_calls_of_a_first_that_had_other_steps(world):
    old = failed_at_c(world)
    world.run({"resume": old, **flow(step("c", input={"n": 3}))})
    assert world.run({"resume": old})["status"] == "completed"
    assert [len(seller.inputs) for seller in (world.a, world.b, world.c)] == [1, 1, 2]


def test_a_task_is_not_resumed_twice_at_once(world):
    body = {"resume": failed_at_c(world)}
    payment, running = world.sign(body), world.submit(body)
    before, answer = world.spent, world.post(body, payment)

    assert (answer.status, answer.json["code"], world.spent) == (409, "task_running", before)
    assert running in answer.json["error"]


def test_two_resumes_that_race_buy_one_task(world, monkeypatch):
    body = {"resume": failed_at_c(world)}
    first, second = world.sign(body), world.sign(body)
    admit, rivals = type(world.parts.quoter).admit, [first]

    def overtaken(*arguments):
        if rivals:
            assert world.post(body, rivals.pop()).status == 200
        return admit(*arguments)

    monkeypatch.setattr(type(world.parts.quoter), "admit", overtaken)
    settled = len(world.facilitator.settlements)
    assert world.post(body, second).status == 409
    assert len(world.facilitator.settlements) == settled + 1


def test_a_step_whose_fallback_had_answered_is_not_bought_from_its_first_choice(world):
    world.a.work = world.c.work = failing
    old = world.run(flow(A | {"agent": ["a", "b"]}, C | {"needs": ["a"]}, payload={"a": 1, "c": 3}))
    world.a.work = world.c.work = dict
    status = world.run({"resume": old["task_id"], "payload": {"a": 1, "c": 4}})
    assert (status["status"], world.a.earned, world.b.earned) == ("completed", 0, 1000)


def test_a_result_that_has_moved_along_the_line_is_still_given_once(world):
    numbers = count(1)
    world.a.work = lambda _: next(numbers)
    each = step("a", for_each="{{ payload.rows }}", input={"n": "{{ item }}"})
    old = world.run(flow(each, payload={"rows": ["x"]}))["task_id"]
    world.run({"resume": old, "payload": {"rows": ["y", "x"]}})
    assert world.run({"resume": old, "payload": {"rows": ["x", "x"]}})["final_output"] == [3, 1]


def test_a_resume_whose_payment_was_refused_is_not_named(world):
    old = failed_at_c(world)
    world.facilitator.instead = lambda _: reply(400, {"errorReason": "insufficient_funds"})
    assert world.buy({"resume": old}).status == 402
    assert "resumed_by" not in world.status(old)
