"""A step whose choices have their own input, output and judgement of an answer."""

import json

import jsonschema
import pytest

from pipeline_core.api.discovery.openapi import openapi_document
from pipeline_core.api.mcp.tools import list_tools
from pipeline_core.infra.http import Unreachable
from pipeline_core.protocol.publication import parse_publication
from pipeline_core.protocol.rawjson import dump
from tests.harness.parties import reply
from tests.harness.workflows import flow, kept, states, step

A = {
    "agent": "a",
    "input": {"domain": "{{ payload.site }}"},
    "output": {"address": "{{ result.email }}", "source": "a"},
}
B = {
    "agent": "b",
    "input": {"website": "{{ payload.site }}"},
    "output": {"address": "{{ result.hits[0].mail }}", "source": "b"},
}
FOUND = {"hits": [{"mail": "b@x.example"}]}
KEY = "sk-0123456789"


def waterfall(*choices, **fields):
    email = step("email", [*choices] or [A, B], **{"accept": "{{ output.address }}"} | fields)
    check = step("c", when="{{ email != null }}", input={"email": "{{ email.address }}"})
    return flow(email, check, output="{{ email }}", payload={"site": "x.example"})


def calls(status, index=0):
    return [(call["agent"], call["status"]) for call in status["steps"][index]["calls"]]


def publish(world, workflow, **fields):
    file = {"workflow": workflow, "description": "Finds.", "inputs": {"type": "object"}} | fields
    world.parts.publications.publish(parse_publication("find", 0, dump(file)))


@pytest.fixture
def finders(world):
    world.a.work, world.b.work = lambda _: {"email": None}, lambda _: FOUND
    return world


def test_a_rejected_answer_stays_paid_and_readable_and_the_next_choice_is_tried(finders):
    status = finders.run(waterfall())

    assert status["final_output"] == {"address": "b@x.example", "source": "b"}
    assert finders.a.inputs == [{"domain": "x.example"}]
    assert finders.b.inputs == [{"website": "x.example"}]
    assert finders.c.inputs == [{"email": "b@x.example"}]
    assert calls(status) == [("a", "rejected"), ("b", "completed")]
    rejected = status["steps"][0]["calls"][0]
    assert (rejected["output"], rejected["payment"]["amount"]) == ({"email": None}, 1000)
    assert finders.spent == kept(3, 3000)


@pytest.mark.parametrize("optional", [False, True])
def test_a_step_whose_every_answer_is_rejected_fails(finders, optional):
    finders.b.work = lambda _: {"hits": []}
    status = finders.run(waterfall(optional=optional))

    assert calls(status) == [("a", "rejected"), ("b", "rejected")]
    assert status.get("error_code") == (None if optional else "not_accepted")
    assert (status["final_output"], finders.c.inputs) == (None, [])


@pytest.mark.parametrize("value", [False, None, "", [], {}, 0, "no", [None]])
def test_accept_rejects_false_null_and_what_is_empty(world, value):
    world.a.work = lambda _: {"v": value}
    status = world.run(flow(step("a", input={}, accept="{{ result.v }}")))
    accepted = json.dumps(value) in ("0", '"no"', "[null]")
    assert calls(status) == [("a", "completed" if accepted else "rejected")]


def test_one_agent_can_be_asked_twice_in_different_words(world):
    choices = [{"agent": "a", "input": {"q": q}} for q in ("", "wide")]
    status = world.run(flow(step("a", choices, accept="{{ result.q }}")))
    assert status["final_output"] == {"q": "wide"}


def test_result_and_output_are_roots_only_where_an_answer_is_judged(world):
    steps = [
        step("result", "a", input={"n": 1}),
        step("output", "b", input={"n": "{{ add(result.n, `1`) }}"}),
        step(
            "c",
            input={"n": "{{ add(output.n, `1`) }}"},
            output=["{{ result.n }}", "{{ output.n }}", "{{ payload.k }}"],
            accept="{{ output[0] == `3` }}",
        ),
    ]
    assert world.run(flow(*steps, payload={"k": "v"}))["final_output"] == [3, 2, "v"]


@pytest.mark.parametrize(
    ("answer", "entry", "accepted"),
    [
        ({"success": False, "error": "quota", "data": None}, {}, False),
        ({"status": "error"}, {}, False),
        ({"error": {"code": 7}, "requestId": "r"}, {}, False),
        ({"errors": [{"message": "no"}], "data": None}, {}, False),
        ({"errors": ["line 2"]}, {"outputs": ["errors"]}, True),
        ({"error": "partly", "rows": [1]}, {}, True),
        ({"error": None, "message": "sent"}, {}, True),
        ({"valid": False, "error": "no mailbox"}, {}, True),
        ({}, {}, True),
        (b"<html>", {}, True),
        (b"<html>", {"outputs": ["text"], "imported": True}, False),
        (b"", {"outputs": ["email"], "imported": True}, False),
        ({"other": 1}, {"outputs": ["email"]}, False),
        ({"other": 1}, {"outputs": ["email"], "imported": True}, True),
    ],
)
def test_with_no_accept_only_what_is_plainly_no_answer_is_rejected(world, answer, entry, accepted):
    world.add_seller("d", work=lambda _: reply(200, answer), **entry)
    status = world.run(flow(step("d", input={})))
    assert calls(status) == [("d", "completed" if accepted else "rejected")]


def test_accept_true_and_a_list_take_anything(world):
    world.a.work = lambda _: {"success": False, "error": "none"}
    assert world.run(flow(step("a", accept=True)))["final_output"]["error"] == "none"
    assert world.run(flow("a"))["error"].endswith("holds nothing else. It says: none")
    world.a.work = lambda _: {"status": "error"}
    assert world.run({"pipeline": ["a"], "payload": {}})["status"] == "completed"


# Items


def sifting(**fields):
    rows = [{"site": "x"}, {"email": "has@one"}, {"site": "z"}]
    each = step("a", for_each="{{ payload.rows }}", when="{{ !item.email }}")
    each |= {"input": {"d": "{{ item.site }}"}, "output": "{{ result.d }}/{{ item.site }}"}
    return flow(each | fields, payload={"rows": rows})


def test_an_item_that_if_skips_is_null_and_costs_nothing(world):
    status = world.run(sifting())
    assert status["final_output"] == ["x/x", None, "z/z"]
    assert (status["steps"][0]["skipped_items"], status["failed_calls"]) == ([1], 0)
    assert world.spent == kept(2, 2000)
    assert world.quote({"resume": status["task_id"]}).json["cost"] == 0
    assert world.run({"resume": status["task_id"]})["final_output"] == status["final_output"]


def test_an_item_whose_if_fails_does_so_alone_in_an_optional_step(world):
    each = step("a", for_each=[True, "yes", False], when="{{ item }}", input={"v": "{{ item }}"})
    assert "for item 1, if gives a string" in world.post(flow(each)).json["error"]
    status = world.run(flow(each | {"optional": True}))
    assert (status["final_output"], status["failed_calls"]) == ([{"v": True}, None, None], 1)


# Tries


@pytest.mark.parametrize(
    ("fields", "tries"),
    [
        ({"optional": True}, 3),
        ({"for_each": [1]}, 3),
        ({"retries": 0}, 1),
        ({"retries": 4, "optional": True}, 5),
        ({"retries": 4, "agent": ["a", "b"]}, 5),
    ],
)
def test_an_agent_that_answers_with_an_error_gets_a_few_tries(world, fields, tries):
    world.a.work = lambda _: reply(500)
    world.run(flow(step("a", input={}) | fields))
    assert len(world.a.inputs) == tries


def test_a_row_whose_agent_answers_with_an_error_gets_three_tries(world):
    world.a.work = lambda _: reply(500)
    world.run(flow(step("a", input={}), rows=[{"n": 1}]))
    assert len(world.a.inputs) == 3


def test_a_jobs_answer_is_judged_and_its_wait_is_bounded(world):
    polls = [reply(200, {"n": 1})]

    def slow(url, *_):
        if not url.endswith("/jobs/1"):
            return reply(202, {}, location="/jobs/1")
        return polls.pop() if polls else reply(202, {"status": "pending"})

    world.internet["a.example"] = slow
    body = flow(step("a", input={}, output="{{ result.n }}", timeout_seconds=90))
    assert world.run(body)["final_output"] == 1
    assert world.run(body)["error"].startswith("The agent's job was not done after 90 s")


def test_timeout_seconds_bounds_the_tries(world):
    times = []
    world.a.work = lambda _: times.append(world.clock.now()) or reply(500)
    world.run(flow(step("a", input={}, timeout_seconds=5)))
    assert len(times) > 3
    assert times[-1] - times[0] < 5


@pytest.mark.parametrize(("timeout", "tries"), [(60, 2), (10, 1)])
def test_retry_after_is_honoured_within_the_timeout(world, timeout, tries):
    times, answers = [], [{}, reply(429, retry_after="20")]
    world.a.work = lambda _: times.append(world.clock.now()) or answers.pop()
    world.run(flow(step("a", input={}, retries=0, timeout_seconds=timeout)))
    assert [round(time - times[0]) for time in times] == [0, 20][:tries]


def test_a_step_that_gives_up_early_does_not_take_its_seller_for_down(world):
    faults = [Unreachable("could not connect")]

    def flaky(*request):
        if faults:
            raise faults.pop()
        return world.a(*request)

    world.internet["a.example"] = flaky
    first = step("a1", input={}, retries=0, optional=True)
    status = world.run(flow(first, step("a2", input={}, needs="a1", optional=True)))
    assert states(status) == {"a1": "failed", "a2": "completed"}


# Headers


@pytest.fixture
def named(world):
    world.deploy(OpenSellers="true")
    world.heard = []
    world.internet["a.example"] = lambda *sent: world.heard.append(sent[1]) or world.a(*sent)
    headers = {"authorization": f" Bearer {KEY}"}
    return {"url": "https://a.example/", "max_price": 1000, "headers": headers}


@pytest.mark.parametrize("code", [200, 401])
def test_headers_reach_their_seller_and_are_never_shown(world, named, code, capfd, caplog):
    world.a.work = lambda _: reply(code, {"error": f"{KEY} has lapsed"})
    body = flow(step("a", named, input={}), debug=True)
    publish(world, body["workflow"], public=True)
    shown = [world.quote(body | {"mocks": {"a": {}}}).json, world.run(body)]
    shown.append(world.run({"workflow": "find", "debug": True}))

    assert {headers["Authorization"] for headers in world.heard} == {f"Bearer {KEY}"}
    assert "[hidden] has lapsed" in json.dumps(shown[-1])
    assert KEY not in json.dumps(shown) + str(capfd.readouterr()) + caplog.text


def test_headers_go_to_no_other_origin(world, named):
    elsewhere = []
    world.a.work = lambda _: reply(303, location="https://cdn.example/r")
    world.internet["cdn.example"] = lambda *sent: elsewhere.append(sent[1]) or reply(200, {"n": 1})
    assert world.run(flow(step("a", named, input={})))["final_output"] == {"n": 1}
    assert KEY not in str(elsewhere)


@pytest.mark.parametrize(
    "headers",
    [
        {" host": KEY},
        {"Payment-Signature": KEY},
        {"X-PAYMENT": KEY},
        {"Content-Length": "1"},
        {f"Key: {KEY}": ""},
        {"Key": f"{KEY}\r\nOther: 1"},
        {"Key": "{{ payload.key }}"},
        {"Key": KEY, "key": KEY},
        {"Key": [KEY]},
    ],
)
def test_a_header_that_cannot_be_sent_is_refused_unquoted(world, named, headers):
    answer = world.post(flow(step("a", named | {"headers": headers}, input={})))
    assert (answer.status, "headers" in answer.json["error"]) == (400, True)
    assert KEY not in answer.json["error"]


# Quotes


def test_a_choice_that_has_left_the_catalog_is_passed_over_while_another_remains(finders):
    gone = A | {"agent": "gone"}
    status = finders.run(waterfall(gone, B))
    assert status["final_output"]["source"] == "b"
    assert 'passes over an unknown agent, "gone"' in status["warnings"][0]
    assert finders.post(waterfall(gone)).json["code"] == "unknown_agent"


def test_a_private_workflow_tells_nothing_of_its_choices(finders):
    finders.b.work = lambda _: {"hits": [], "hush": 1}
    choices = [{"agent": "hush-hush"}, B]
    publish(finders, {"steps": [{"agent": choices, "accept": "{{ output.hush }}"}]})
    body = {"workflow": "find", "payload": {"site": "x"}}
    quote, status = finders.quote(body).json, finders.run(body)

    assert (quote["steps"][0]["choices"], status["error_code"]) == ([], "not_accepted")
    assert "hush" not in json.dumps([quote, status])


def test_a_quote_prices_each_choice_and_rehearses_the_waterfall(world):
    world.add_seller("b", price=3000)
    quote = world.quote(waterfall() | {"mocks": {"email": FOUND, "c": {}}}).json

    email, check = quote["steps"]
    assert email["choices"] == [
        {"agent": "a", "price": 1000},
        {"agent": "b", "price": 3000, "input": {"website": "x.example"}},
    ]
    assert email["output"] == quote["output"] == {"address": "b@x.example", "source": "b"}
    assert (check["input"], quote["status"]) == ({"email": "b@x.example"}, "completed")

    email, check = world.quote(waterfall() | {"mocks": {"email": {}}}).json["steps"]
    assert "rejected" in email["error"]
    assert "would not begin" in check["error"]


def test_the_published_schemas_take_a_waterfall(world, named):
    choices = A, "b", named, {"agent": named, "accept": True}
    body = waterfall(*choices, input={}, retries=1, timeout_seconds=9)
    openapi = json.loads(dump(openapi_document(world.parts.settings, world.parts.registry)))
    tools = json.loads(dump(list_tools(world.parts.quoter, None)))["tools"]
    [run] = (tool["inputSchema"] for tool in tools if tool["name"] == "run")

    assert world.quote(body).status == 200
    jsonschema.validate(body, run)
    jsonschema.validate(body, openapi | {"$ref": "#/components/schemas/InvokeRequest"})


def test_a_rehearsal_skips_items(world):
    quote = world.quote(sifting() | {"mocks": {"a": {"d": "m"}}}).json
    assert quote["steps"][0]["input"] == [{"d": "x"}, None, {"d": "z"}]
    assert (quote["output"], quote["status"]) == (["m/x", None, "m/z"], "completed")


def test_a_quote_warns_of_a_field_that_no_answer_or_output_has(world):
    world.add_seller("a", outputs=["mail"])
    body = waterfall(A | {"output": {"adress": "{{ result.email }}"}})
    first, second = world.quote(body).json["warnings"]
    assert '"email", not a known field of a' in first
    assert '"address", not a known field of email' in second


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"accept": "result.ok"}, 'accept must be one template, such as "{{ result.ok }}"'),
        ({"agent": ["a", {"agent": "b", "output": "{{ output }}"}]}, "agent[1].output has"),
        ({"agent": [{"agent": "a", "retries": 1}]}, 'agent[0] has no field "retries"'),
        ({"agent": [{"input": {}}]}, "agent[0].agent is not valid"),
        ({"agent": [{"url": "https://a.example", "input": {}}]}, "mixes a seller's fields"),
        ({"input": {"v": "{{ result }}"}}, 'unknown root "result"'),
        ({"if": "{{ item }}"}, 'unknown root "item"'),
        ({"retries": -1}, "retries is not valid"),
        ({"timeout_seconds": 0}, "timeout_seconds is not valid"),
        ({"timeout_seconds": "nan"}, "timeout_seconds is not valid"),
    ],
)
def test_a_mistake_in_the_new_fields_is_refused_before_payment(world, fields, error):
    answer = world.post(flow(step("a", input={}) | fields))
    assert (answer.status, error in answer.json["error"]) == (400, True), answer.json


def test_an_answer_that_a_gate_reads_cannot_be_reshaped(world):
    world.add_seller("d", gates={"a": {"flag": "/safe"}})
    answer = world.post(flow(step("a", input={}, output={}), step("d", input={})))
    assert "Take the output off a" in answer.json["error"]


@pytest.mark.parametrize("count", [60, 150])
def test_the_advice_to_cut_an_array_leaves_room_for_every_other_call(world, count):
    def body(cut):
        each = step("a", ["a", "b"], for_each=f"{{{{ payload.rows {cut} }}}}", input={})
        return flow(each, step("c", input={}), payload={"rows": [0] * count})

    assert "add | [:49]" in world.quote(body("")).json["error"]
    assert world.quote(body("| [:49]")).status == 200


# Resuming


def test_a_resume_buys_again_what_was_rejected(finders):
    first = finders.run(waterfall(A))
    finders.a.work = lambda _: {"email": "a@x.example"}
    assert finders.run({"resume": first["task_id"]})["final_output"]["address"] == "a@x.example"


def test_a_reused_answer_is_reshaped_by_the_new_workflow(finders):
    first = finders.run(waterfall())
    whole = B | {"output": {"address": "{{ result.hits[0].mail }}", "all": "{{ result }}"}}
    status = finders.run(waterfall(A, whole) | {"payload": {}, "resume": first["task_id"]})

    assert status["final_output"]["all"] == FOUND
    assert [len(seller.inputs) for seller in (finders.a, finders.b, finders.c)] == [1, 1, 1]


def test_a_reused_answer_is_judged_by_the_new_workflow(finders):
    first = finders.run(waterfall())
    strict = waterfall(A, B | {"accept": "{{ result.sure }}"}) | {"resume": first["task_id"]}
    status = finders.run(strict)
    assert calls(status) == [("a", "rejected"), ("b", "rejected")]
    assert (len(finders.a.inputs), len(finders.b.inputs)) == (2, 1)

    finders.run(strict)
    assert len(finders.b.inputs) == 2


def test_an_answer_that_output_cannot_reshape_is_kept_for_a_corrected_resume(finders):
    first = finders.run(waterfall(B | {"output": {"address": "{{ result.hits.mail }}"}}))
    assert first["error_code"] == "template_failed"
    assert first["steps"][0]["calls"][0]["output"] == FOUND

    status = finders.run(waterfall(B) | {"resume": first["task_id"]})
    assert (status["status"], len(finders.b.inputs)) == ("completed", 1)
