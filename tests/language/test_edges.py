"""When a call counts as bought already, and what a workflow may not send."""

import pytest

from pipeline_core.protocol.rawjson import Json
from pipeline_core.runs.calls.reuse_call import digest
from tests.harness.workflows import failing, flow, kept, step


def test_a_calls_digest_follows_its_values_and_not_their_key_order():
    one, reordered, other = (
        digest("s", "a", {"n": Json(text)})
        for text in (b'{"x":1,"y":2}', b'{"y":2,"x":1}', b'{"x":1,"y":3}')
    )
    assert one == reordered != other


@pytest.mark.parametrize(
    ("sent", "refused"),
    [
        ("payload.source", True),
        ("payload.source.deeper", True),
        ("payload.request", True),
        ("payload.other", False),
        ("a.clean", False),
    ],
)
def test_what_was_wired_into_a_replacing_step_cannot_be_sent_raw_after_it(world, sent, refused):
    world.add_seller("a", replaces={"request": "/clean"})
    body = flow(
        step("a", input={"request": "{{ payload.source }}"}),
        step("b", input={"n": f"{{{{ {sent} }}}}"}),
        payload={"source": {"deeper": 1}, "request": 2, "other": 3},
    )
    answer = world.post(body)
    assert (answer.status, "reaches the raw" in answer.json["error"]) == (
        (400, True) if refused else (402, False)
    )


def test_a_list_may_be_as_long_as_the_limit_and_no_longer(world):
    world.deploy(MaxSteps="2")
    at, past = (world.post({"pipeline": ["a"] * steps}) for steps in (2, 3))
    assert (at.status, past.status, past.json["code"]) == (402, 400, "too_many_steps")


def failed_at_c(world, *steps):
    world.c.work = failing
    task_id = world.run(flow(*steps, step("c", input={}, needs=["b"])))["task_id"]
    world.sweep(after=130)
    world.c.work = dict
    return task_id


def asked_to_resume(world, task_id):
    return int(world.post({"resume": task_id}).json["accepts"][0]["amount"])


def test_what_followed_a_skipped_step_is_not_priced_again(world):
    skipped = step("a", input={}, when="{{ `false` }}")
    old = failed_at_c(world, skipped, step("b", input={}, needs=["a"], when="{{ !a }}"))
    assert asked_to_resume(world, old) == kept(2, 2000)  # a's condition is still priced


def test_what_followed_a_failed_item_is_priced_again(world):
    world.a.work = lambda sent: failing(sent) if sent["n"] == 2 else sent
    each = step("a", for_each="{{ `[1, 2]` }}", input={"n": "{{ item }}"}, optional=True)
    old = failed_at_c(world, each, step("b", input={"n": "{{ a }}"}))
    assert asked_to_resume(world, old) == kept(3, 3000)


def test_a_call_is_priced_again_once_its_agent_takes_other_inputs(world):
    old = failed_at_c(world, step("b", input={}))
    before = asked_to_resume(world, old)
    world.add_seller("b", inputs={"n": {"type": "integer"}})
    assert (before, asked_to_resume(world, old)) == (kept(1, 1000), kept(2, 2000))
