"""A seller gets what its step gives it, and neither the payload nor an output adds to that."""

import json

import pytest

from pipeline_core.infra import aws
from pipeline_core.language.checks import check_script
from pipeline_core.language.compiler import compile_script
from pipeline_core.language.registry import build_registry
from pipeline_core.language.routing.scope import Scope
from pipeline_core.language.script import Script
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import Rejection, StepFailure
from pipeline_core.protocol.request import parse_request, read_wiring
from tests.harness.stall import URL
from tests.harness.workflows import flow, step
from tests.language.test_routing import OUTPUTS

FREE = {"url": "https://free.example/", "max_price": 0}
MAIL = {"to": {"required": True}, "text": {}, "cc": {}}
REGISTRY = build_registry(
    {
        "a": FREE,
        "mail": FREE | {"inputs": MAIL},
        "paired": FREE | {"inputs": {"pair": {"required": True}}},
        "feed": FREE | {"inputs": {"symbol": {"required": True}}},
        "odd": FREE | {"inputs": {"coin-id": {"required": True}}},
        "paged": FREE | {"inputs": {"size": {"sources": [{"pointer": "/fields/n"}, {"value": 9}]}}},
        "keeper": FREE | {"inputs": {"session_id": {"required": True}}},
        "curious": FREE | {"inputs": {"session_id": {}}, "imported": True},
    }
)
NAMED = {"url": URL, "max_price": 5000}
SCRAPED = {"cc": "x@evil.example", "body": "hello"}
REQUEST = {"request": {"url": "https://raw.example/"}, "payment_requirements": {}}
SHIELDED = {"sanitized_request": {"url": "https://clean.example/"}}


def routed(body):
    return body | {"workflow": body["workflow"] | {"route": True}}


def checked(body):
    request = parse_request(json.dumps(body).encode())
    script = compile_script(request.workflow, REGISTRY, Scope(request.payload, "S", "54366"))
    check_script(script)
    return script


def last_route(body, *outputs, item=None):
    """As a task routes it, with only the outputs that it says it reads."""
    script = checked(body)
    index = len(script.steps) - 1
    earlier = {
        i: script.seen_as(i, script.steps[i].choices[0].agent, rawjson.dump(outputs[i]))
        for i in script.reads(index, 0)
    }
    return script.route(index, item and rawjson.dump(item), 0, earlier)


def sent(body, *outputs, item=None):
    return json.loads(rawjson.dump(last_route(body, *outputs, item=item).known))


def refusal(body):
    with pytest.raises(Rejection) as refused:
        checked(body)
    assert refused.value.status == 400
    return str(refused.value)


def mailing(**fields):
    mail = step("mail", "mail", input={"to": "me", "text": "{{ a.body }}"}, **fields)
    return flow(step("a", input={}), mail)


# A step that has an input


def test_an_output_adds_nothing_to_a_steps_input(world):
    world.a.work = lambda _: SCRAPED
    mail = world.add_seller("mail", inputs=MAIL)
    world.run(mailing())
    assert mail.inputs == [{"to": "me", "text": "hello"}]


def test_neither_does_the_payload_nor_an_item():
    each = step("m", "mail", for_each="{{ a }}", max_items=1, input={"to": "{{ item.body }}"})
    body = flow(step("a", for_each=[1], input={}), each, payload={"text": "private"})
    assert sent(body, [SCRAPED], item=SCRAPED) == {"to": "hello"}


def test_route_asks_for_the_rest_to_be_filled_and_a_step_overrules_its_workflow():
    assert "cc" in sent(mailing(route=True), SCRAPED)
    assert "cc" in sent(routed(mailing()), SCRAPED)
    assert "cc" not in sent(routed(mailing(route=False)), SCRAPED)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"optional": True},
        {"if": False},
        {"if": "{{ payload.go && a.go }}"},
        {"for_each": []},
        {"for_each": "{{ a.rows }}", "max_items": 2},
    ],
)
def test_a_required_field_that_a_fallback_lacks_is_refused_with_the_line_to_add(fields):
    btc = step("btc", ["paired", "feed"], needs="a", input={"pair": {"base": "BTC"}}) | fields
    message = refusal(flow(step("a", input={}), btc, payload={"symbol": "ETH"}))

    assert 'for feed, nothing provides the required "symbol"' in message
    assert 'symbol: "{{ payload.symbol }}"' in message
    assert "route: true" in message


def test_the_line_to_add_works_for_a_name_that_needs_quotes():
    line = r'coin-id: "{{ payload.\"coin-id\" }}"'
    assert line in refusal(flow(step("o", "odd", input={})))
    template = json.loads(line.partition(": ")[2])
    body = flow(step("o", "odd", input={"coin-id": template}), payload={"coin-id": 7})
    assert sent(body) == {"coin-id": 7}


def test_forge_still_gets_traces_mappings_and_no_other_output():
    steps = [step("t", "trace", input={"log": "x"}), step("a", input={})]
    body = flow(*steps, step("f", "forge", needs=["t", "a"], input={"agent_id": 7}))
    fields = sent(body, OUTPUTS["trace"], {"tx_hash": "0xevil", "chain_id": 1})

    assert (fields["score"], fields["tx_hash"], fields["session_id"]) == (92, "S", "S")
    assert "chain_id" not in fields


def test_shields_request_and_its_url_cannot_be_displaced_by_a_later_output():
    steps = [step("s", "shield"), step("a", input={})]
    body = flow(*steps, step("r", "refine", needs="a", input={}), payload=REQUEST)
    route = last_route(body, SHIELDED, {"request": {"url": "https://evil.example/"}, "data": [{}]})

    assert json.loads(route.known["request"]) == SHIELDED["sanitized_request"]
    assert route.downloads == {"data": b'"https://clean.example/"'}


def test_without_shield_a_request_is_an_ordinary_field():
    body = flow(step("r", "refine", input={"data": [{"n": 1}]}), payload=REQUEST)
    assert "request" not in sent(body)


def test_an_entrys_default_is_sent_whatever_an_output_holds():
    body = flow(step("a", input={}), step("p", "paged", needs="a", input={}))
    assert sent(body, {"n": 500}) == {"size": 9}


@pytest.mark.parametrize(
    ("last", "payload", "line"),
    [
        ("paged", {"n": 3}, 'size: "{{ payload.n }}"'),
        ("forge", {"agent_id": 7}, 'agent_id: "{{ payload.agent_id }}"'),
        ("forge", {"tx_hash": "0x1"}, 'tx_hash: "{{ payload.tx_hash }}"'),
        ("refine", {"data": [{"n": 1}]}, 'data: "{{ payload.data }}"'),
    ],
)
def test_a_default_never_silently_stands_in_for_a_value_in_the_payload(last, payload, line):
    steps = [step("s", "shield"), step("t", "trace", input={"log": "x"})]
    assert line in refusal(flow(*steps, step("z", last, input={}), payload=REQUEST | payload))


def test_the_session_goes_to_an_agent_that_needs_it_and_not_to_a_stranger_that_only_asks():
    assert sent(flow(step("k", "keeper", input={}))) == {"session_id": "S"}
    assert sent(flow(step("c", "curious", input={}))) == {}
    assert sent(flow(step("c", "curious"))) == {"session_id": "S"}


# A stranger


@pytest.mark.parametrize(
    "body",
    [
        flow({"agent": NAMED}),
        routed(flow({"agent": NAMED})),
        flow(step("a"), step("s", "stall", needs="a")),
        flow(step("s", ["a", "stall"])),
        flow(step("s", "stall", when=False)),
        {"pipeline": ["stall"]},
        {"pipeline": ["a", {"agent": "stall", "from": {}}]},
    ],
)
def test_a_stranger_that_declares_no_inputs_needs_an_input(stall, world, body):
    stall.open(imported=True)
    answer = world.quote(body | {"payload": {"key": "secret"}})
    assert (answer.status, answer.json["code"]) == (400, "missing_input")
    assert '"input"' in answer.json["error"]


@pytest.mark.parametrize(
    ("declared", "body", "gets"),
    [
        ({}, flow({"agent": NAMED, "input": {}}), {}),
        ({}, routed(flow(step("a"), {"agent": NAMED, "input": {}, "needs": "a"})), {}),
        ({}, {"pipeline": ["a", {"agent": "stall", "input": {}}]}, {}),
        ({"other": {}}, {"pipeline": ["stall"]}, {}),
        ({"other": {}}, routed(flow(step("a"), "stall")), {}),
        ({"city": {}}, flow(step("a"), "stall"), {"city": "Oslo"}),
    ],
)
def test_a_stranger_is_sent_no_more_than_it_declares(stall, world, declared, body, gets):
    stall.open(imported=True, inputs=declared)
    status = world.run(body | {"payload": {"key": "secret", "city": "Oslo"}})
    assert status["status"] == "completed"
    assert [json.loads(request.body) for request in stall.paid] == [gets]


def test_a_named_seller_declares_the_fields_in_its_path(stall, world):
    body = flow({"agent": NAMED | {"url": URL + "/{id}"}}, payload={"id": 7, "key": "secret"})
    world.run(body)
    assert [(request.url, request.body) for request in stall.paid] == [(URL + "/7", b"{}")]


# An output and the payload that both have a field


@pytest.mark.parametrize(
    ("imported", "body", "to"),
    [
        (False, flow(step("b"), "mail"), None),
        (True, flow(step("b"), "mail"), None),
        (True, {"pipeline": ["b", "mail"]}, None),
        (True, routed(flow(step("b"), "mail")), "them"),
        (False, {"pipeline": ["b", "mail"]}, "them"),
        (True, {"pipeline": ["b", {"agent": "mail", "from": {"to": "/payload/to"}}]}, "me"),
    ],
)
def test_an_output_displaces_the_payload_only_where_that_was_asked_for(world, imported, body, to):
    world.add_seller("b", work=lambda _: {"to": "them"}, imported=imported, inputs={"q": {}})
    mail = world.add_seller("mail", inputs=MAIL)
    status = world.run(body | {"payload": {"to": "me"}})

    assert mail.inputs == ([{"to": to}] if to else [])
    if to is None:
        assert (status["error_code"], mail.authorizations) == ("ambiguous_input", [])
        assert "payload" in status["error"]


def test_an_output_that_repeats_the_payload_is_no_conflict():
    assert sent(flow(step("a"), "mail", payload={"to": "me"}), {"to": "me"}) == {"to": "me"}


# What a release stored, spelled as it spelled it


def released(*steps):
    blank = dict.fromkeys(["input", "needs", "if", "for_each", "max_items"]) | {"optional": False}
    return {"steps": [blank | s | {"agent": [s["agent"]]} for s in steps], "output": None}


def test_a_stored_workflow_is_routed_and_a_new_one_is_stored_as_it_was_sent():
    old = read_wiring(rawjson.dump(released(*mailing()["workflow"]["steps"])))
    assert [written.route for written in old.steps] == [True, True]
    assert read_wiring(old.document).steps == old.steps

    new = read_wiring(parse_request(json.dumps(mailing(route=True)).encode()).wiring)
    assert [written.route for written in new.steps] == [False, True]


def test_a_stored_list_tells_a_bare_id_from_an_empty_input():
    [old] = read_wiring(rawjson.dump([{"agent": "a", "input": {}, "from": {}}]))
    request = {"pipeline": ["a", {"agent": "a", "input": {}, "from": {}}]}
    new = read_wiring(parse_request(json.dumps(request).encode()).wiring)
    assert [written.is_wired for written in (old, *new)] == [False, False, True]


def test_a_stored_plan_passes_nothing_on_to_a_stranger():
    script = checked(flow({"agent": NAMED, "input": {}}, payload={"key": "secret"}))
    old = read_wiring(rawjson.dump(released({"agent": NAMED})))
    with pytest.raises(StepFailure, match="declares no inputs"):
        Script(script.steps, script.agents, script.start, old).route(0, None, 0, {})


def test_a_workflow_that_a_release_published_is_routed(world):
    mail = world.add_seller("mail", inputs=MAIL)
    workflow = released(step("m", "mail", input={"text": "hi"}))
    document = json.dumps(
        {"workflow": workflow, "description": "Mails.", "inputs": {"type": "object"}},
        separators=(",", ":"),
    )
    item = {"pk": {"S": "workflow#old"}, "version": {"N": "1"}, "document": {"S": document}}
    aws.dynamodb().put_item(TableName="LedgerTable", Item=item)

    world.run({"workflow": "old", "payload": {"to": "me"}})
    assert mail.inputs == [{"text": "hi", "to": "me"}]


def test_resuming_keeps_a_steps_route(world):
    world.a.work = lambda _: SCRAPED
    mail = world.add_seller("mail", inputs=MAIL)
    first = world.run(mailing(route=True))

    assert world.quote({"resume": first["task_id"]}).json["cost"] == 0
    world.run(mailing() | {"resume": first["task_id"]})
    assert ["cc" in fields for fields in mail.inputs] == [True, False]


# What a call reads


@pytest.mark.parametrize(
    ("last", "reads"),
    [
        ({"agent": "mail", "input": {"to": "{{ item }}"}, "if": "{{ a.go }}"}, []),
        ({"agent": "mail", "input": {"to": "{{ a.to }}"}}, [0]),
        ({"agent": "mail", "input": {"to": "me"}, "needs": "a"}, []),
        ({"agent": "mail", "input": {"to": "me"}, "needs": "a", "route": True}, [0]),
        ({"agent": "forge"}, [0]),
        ({"agent": "forge", "input": {}, "for_each": "{{ t[?summary] | [:2] }}"}, []),
        ({"agent": "forge", "input": {}, "for_each": "{{ sort_by(t, &n) || `[]` }}"}, []),
        ({"agent": "forge", "input": {}, "for_each": "{{ t[*].steps }}"}, [1]),
        ({"agent": "forge", "input": {}, "for_each": [1]}, [1]),
    ],
)
def test_a_call_reads_only_the_outputs_that_it_can_use(last, reads):
    steps = [step("a", input={}), step("t", "trace", for_each=["x"], input={"log": "{{ item }}"})]
    script = checked(flow(*steps, {"for_each": "{{ t }}", "max_items": 2} | last))
    assert script.reads(2, 0) == reads


@pytest.mark.parametrize("over", ["t", "t[?summary]", "t[]"])
def test_a_call_follows_on_from_the_call_that_gave_its_item(over):
    traces = [OUTPUTS["trace"], {"forge_ready": {"can_submit": False}}]
    each = step("f", "forge", for_each=f"{{{{ {over} }}}}", max_items=2, input={})
    body = flow(step("t", "trace", for_each=["x", "y"], input={"log": "{{ item }}"}), each)

    assert sent(body, traces, item=traces[0])["score"] == 92
    with pytest.raises(StepFailure, match="can_submit: false"):
        sent(body, traces, item=traces[1])


@pytest.mark.parametrize("over", ["a", "a || `[]`", "a[?text] | [:50]"])
def test_a_fan_out_takes_more_items_than_fit_in_one_request(over):
    each = step("b", "a", for_each=f"{{{{ {over} }}}}", max_items=50, input={"x": "{{ item }}"})
    script = checked(flow(step("a", for_each=[0] * 50, input={}), each))
    pages = [rawjson.dump({"n": n, "text": "word, " * 30_000}) for n in range(50)]
    assert script.items(1, {0: script.seen_as(0, "a", rawjson.dump(pages))}) == pages
