"""A published workflow's steps are its author's, unless its file says `public: true`."""

import json

import pytest

from pipeline_core.api.mcp.results import excerpt, overview
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.publication import parse_publication
from tests.harness.parties import reply
from tests.harness.workflows import flow, kept, states, step
from tests.harness.world import CALLBACK

AUTHOR = "0x" + "a7" * 20
STEPS = [
    step("ask", "a", input={"prompt": "SECRET {{ payload.n }}", "key": "SECRET"}),
    step("sort", "b", for_each="{{ ['SECRET'] }}", input={"n": "{{ [item, payload.k] }}"}),
]
FILE = {
    "description": "Two calls.",
    "workflow": flow(*STEPS, output="{{ length(sort) }} {{ divide(`1`, payload.n) }}")["workflow"],
    "inputs": {"properties": {"n": {"type": "integer"}}},
    "markup": 5000,
    "author": AUTHOR,
}
ORDER = {"workflow": "recipe", "payload": {"n": 1, "k": 1}}


def publish(world, name="recipe", **changes):
    world.parts.publications.publish(parse_publication(name, 0, rawjson.dump(FILE | changes)))


@pytest.fixture(autouse=True)
def published(world):
    publish(world)


def tells(answer):
    text = json.dumps(answer)
    return "SECRET" in text or '"a"' in text or "divide" in text


def echoing(sent):
    return reply(400, {"error": f"bad request: {sent}"})


def test_a_quote_has_the_price_and_nothing_of_the_steps(world):
    quote = world.quote(ORDER).json
    assert (quote["price"], tells(quote)) == (kept(2, 2000) + 5000, False)
    assert [entry["inputs"] for entry in quote["steps"]] == [{}, {}]


def test_it_cannot_be_rehearsed(world):
    answer = world.quote(ORDER | {"mocks": {}})
    assert (answer.status, answer.json["code"]) == (400, "private_workflow")


def test_a_refusal_does_not_quote_the_step_that_would_fail(world):
    secret = step("ask", "a", input={"key": "{{ payload.k && 'SECRET' }}"})
    publish(world, workflow=flow(secret)["workflow"])
    answer = world.post({"workflow": "recipe", "payload": {}})
    assert (answer.status, tells(answer.json)) == (400, False)
    assert "integer" in world.post(ORDER | {"payload": {"n": "x"}}).json["error"]


def test_a_buyer_sees_progress_the_bill_and_the_result(world):
    status = world.run(ORDER | {"debug": True, "callback_url": CALLBACK, "callback_secret": "s"})

    assert (status["final_output"], states(status)) == (
        "1 1",
        {"ask": "completed", "sort": "completed"},
    )
    assert [c["payment"]["amount"] for s in status["steps"] for c in s["calls"]] == [1000, 1000]
    assert not tells([status, world.receiver.deliveries])


def test_a_task_that_stops_shows_a_plain_error_and_no_result(world):
    publish(world, workflow=flow(*STEPS)["workflow"])
    world.b.work = echoing
    status = world.run(ORDER)
    contents = world.parts.content_store.open(world.parts.tasks.require(status["task_id"]))

    assert (status["status"], status["error_code"]) == ("partial", "http_400")
    assert (status["failed_step"], status["final_output"]) == ("sort", None)
    assert not tells([status, overview(contents), excerpt(contents, "/steps", 0)])


def test_an_output_that_fails_is_not_quoted_and_earns_no_markup(world):
    status = world.run(ORDER | {"payload": {"n": 0, "k": 1}})
    assert (status["error_code"], tells(status)) == ("output_failed", False)
    assert (world.token.balance(AUTHOR), world.spent) == (0, kept(2, 2000))


@pytest.mark.parametrize("steps", [flow(*STEPS), {"pipeline": ["a"]}, {"workflow": "other"}])
def test_it_cannot_be_resumed_with_other_steps(world, steps):
    publish(world, "other", public=True, markup=0)
    world.b.work = echoing
    answer = world.post({"resume": world.run(ORDER)["task_id"], **steps})
    assert (answer.status, answer.json["code"]) == (400, "private_workflow")


def test_its_resume_is_private_too(world):
    world.b.work = echoing
    body = {"resume": world.run(ORDER)["task_id"], "debug": True}
    world.b.work = dict

    assert not tells(world.quote(body).json)
    status = world.run(body)
    assert (status["status"], tells(status), len(world.a.inputs)) == ("completed", False, 1)


def test_its_calls_do_not_pass_to_a_task_that_it_resumed(world):
    own = world.run(flow(step("c", input={}), payload=ORDER["payload"]))["task_id"]
    world.run({"resume": own, **ORDER})
    world.run({"resume": own, **flow(STEPS[0])})
    assert len(world.a.inputs) == 2


def test_a_public_one_shows_everything(world):
    publish(world, public=True)
    assert tells(world.quote(ORDER | {"mocks": {}}).json["steps"][0]["input"])
    assert tells(world.run(ORDER)["steps"][0]["output"])


def test_a_resume_does_not_confirm_a_guess_at_what_a_step_is_sent(world):
    own = world.run(flow(STEPS[0], payload=ORDER["payload"]))["task_id"]
    status = world.run({"resume": own, **ORDER})
    assert (status["status"], "reused" in json.dumps(status)) == ("completed", False)


def test_a_step_that_is_named_after_its_agent_goes_by_its_number(world):
    publish(world, workflow=flow({"agent": "a", "input": {}}, step("sort", "b"))["workflow"])
    status = world.run(ORDER)
    assert (status["step_ids"], status["steps"][1]["needs"]) == (["step_1", "sort"], ["step_1"])
    assert not tells([status, world.quote(ORDER).json])
