"""Published workflows: selling one by name, and paying its author."""

import json

import pytest
from jsonschema import validate

from distill_pipeline import Status
from distill_pipeline.cli.outputs.receipts import receipts
from pipeline_core.api.discovery.workflows import list_workflows
from pipeline_core.api.published import post_published
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import Rejection
from pipeline_core.protocol.publication import parse_publication
from tests.harness.parties import reply
from tests.harness.workflows import failing, flow, kept, step
from tests.harness.world import answered

AUTHOR = "0x" + "a7" * 20
STEPS = [step("a", input={"n": "{{ payload.n }}"}), step("b", input={"k": "{{ payload.k }}"})]
FILE = {
    "description": "Two calls.",
    "workflow": flow(*STEPS, output="{{ [a.n, b.k] }}")["workflow"],
    "inputs": {"properties": {"n": {"type": "integer"}, "k": {"default": "x"}}, "required": ["n"]},
    "markup": 5000,
    "author": AUTHOR,
}
BY_NAME = {"workflow": " Both ", "payload": {"n": 1}}


def publish(world, name="both", **changes):
    publication = parse_publication(name, 0, rawjson.dump(FILE | changes))
    return world.parts.publications.publish(publication)


def post(world, body, payment=None, name="both"):
    headers = {"payment-signature": payment} if payment else {}
    return answered(lambda: post_published(name, body, headers, {}, world.parts.post_invoke))


@pytest.fixture(autouse=True)
def published(world):
    publish(world)


def test_its_author_is_paid_the_markup_once_when_it_completes(world):
    status = world.run(BY_NAME)
    world.parts.close_hold(status["task_id"])

    assert (status["final_output"], status["workflow"]) == (
        [1, "x"],
        {"name": "both", "version": 1},
    )
    assert status["payment"]["payout"].items() >= {"status": "paid", "amount": 5000}.items()
    assert (world.spent, world.token.balance(AUTHOR)) == (kept(2, 2000) + 5000, 5000)
    assert world.profit == kept(2, 0)


def test_the_markup_is_refunded_if_it_fails_and_charged_again_by_a_resume(world):
    world.b.work = failing
    old = world.run(BY_NAME)["task_id"]
    world.sweep(after=130)
    assert (world.spent, world.token.balance(AUTHOR)) == (kept(2, 1000), 0)

    world.b.work = dict
    assert world.run({"resume": old})["payment"]["amount"] == kept(1, 1000) + 5000
    assert world.token.balance(AUTHOR) == 5000


def test_a_payout_whose_answer_was_lost_is_not_paid_twice(world):
    task_id = world.submit(BY_NAME)
    world.facilitator.instead = lambda signed: world.token.move(signed) and reply(502)
    world.work()
    assert not world.task(task_id).settled
    world.sweep(after=60)
    assert (world.task(task_id).settled, world.token.balance(AUTHOR)) == (True, 5000)


def test_an_author_who_cannot_be_paid_holds_up_no_refund(world):
    publish(world, workflow=flow(STEPS[0], step("b", when=False))["workflow"])
    task_id = world.submit(BY_NAME)
    blocked = reply(403, {"errorReason": "kyt_risk_detected"})
    world.facilitator.instead = lambda signed: signed.payee == AUTHOR and blocked
    world.work()

    assert world.spent == kept(1, 1000) + 5000
    assert [account.owed for account in world.unfinished] == [5000]
    assert world.status(task_id)["payment"]["payout"]["status"] == "pending"


def test_a_task_keeps_its_version_and_a_retry_finds_it_after_removal(world):
    payment = world.sign(BY_NAME)
    task_id = world.post(BY_NAME, payment).json["task_id"]
    assert publish(world, workflow=flow("c")["workflow"], author="0x" + "b8" * 20) == 2
    world.parts.publications.remove("both")
    world.work()

    again = post(world, b'{"n": 1}', payment)
    assert (again.json["task_id"], again.json["final_output"]) == (task_id, [1, "x"])
    assert (world.token.balance(AUTHOR), post(world, b'{"n": 1}').status) == (5000, 404)
    assert publish(world) == 3


def test_its_own_route_answers_with_the_whole_status_or_else_a_202(world, monkeypatch):
    slow = post(world, b'{"n": 1}', world.sign(BY_NAME))
    assert (slow.status, "PAYMENT-RESPONSE" in slow.headers) == (202, True)
    status_url = "https://pipeline.example/entrypoints/pipeline/status"
    assert slow.headers["Location"] == f"{status_url}/{slow.json['task_id']}"

    monkeypatch.setattr(world.clock, "sleep", lambda _: world.work())
    quick = post(world, b'{"n": 2}', world.sign(BY_NAME))
    assert (quick.status, quick.json["final_output"]) == (200, [2, "x"])


@pytest.mark.parametrize("probe", [b"", b"{}"])
def test_a_probe_gets_a_402_with_its_bazaar_schema(world, probe):
    challenge = post(world, probe).json
    bazaar = challenge["extensions"]["bazaar"]

    validate(bazaar["info"], bazaar["schema"])
    assert bazaar["schema"]["properties"]["input"]["properties"]["body"]["required"] == ["n"]
    assert challenge["resource"]["url"] == "https://pipeline.example/entrypoints/both/invoke"
    assert challenge["accepts"][0]["amount"] == str(kept(2, 2000) + 5000)


def test_a_large_schema_stays_out_of_the_header_that_clients_echo(world):
    publish(world, inputs={"description": "x" * 9000}, description="é" * 500)
    assert len(post(world, b"").headers["PAYMENT-REQUIRED"]) < 8000


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"{}", "'n' is a required property"),
        (
            b'{"n": "%s"}' % (b"x" * 999),
            "payload.n does not fit this workflow's inputs: it is not of",
        ),
        (b"[1]", "must be a JSON object"),
    ],
)
def test_a_payload_that_fails_its_inputs_is_refused_before_payment(world, body, says):
    answer = post(world, body, world.sign(BY_NAME))
    assert (answer.status, says in answer.json["error"], world.spent) == (400, True, 0)


def test_a_reference_to_another_document_is_never_fetched(world):
    publish(world, inputs={"$ref": "https://schemas.example/x"})
    assert world.quote(BY_NAME).json["code"] == "invalid_schema"


def test_the_list_has_a_price_unless_the_payload_decides_it(world):
    publish(world, "each", workflow=flow(step("a", for_each="{{ payload.rows }}"))["workflow"])
    listed = json.loads(rawjson.dump([one.wire() for one in list_workflows(world.parts.quoter)]))
    assert [(one["name"], one["price"]) for one in listed] == [("both", 10500), ("each", None)]
    assert listed[0]["inputs"] == FILE["inputs"]


@pytest.mark.parametrize(
    ("name", "changes", "says"),
    [
        ("pipeline", {}, "can't be a workflow's name"),
        ("run", {}, "can't be a workflow's name"),
        ("a/b", {}, "can't be a workflow's name"),
        ("ok", {"author": None}, 'needs an "author"'),
        ("ok", {"markup": 0.01}, "markup"),
        ("ok", {"input": {}}, 'Did you mean "inputs"'),
    ],
)
def test_a_bad_name_or_file_cannot_be_published(world, name, changes, says):
    with pytest.raises(Rejection, match=says):
        publish(world, name, **changes)


@pytest.mark.parametrize("named", [{}, {"workflow": "both"}])
def test_a_resumes_new_payload_is_held_to_the_inputs_and_gets_their_defaults(world, named):
    resume = {"resume": world.run(BY_NAME)["task_id"], **named}
    assert world.post(resume | {"payload": {"n": "x", "k": 1}}).json["code"] == "invalid_payload"
    assert world.run(resume | {"payload": {"n": 2}})["final_output"] == [2, "x"]


def test_a_removed_workflow_can_be_finished_but_not_bought_for_a_new_payload(world):
    resume = {"resume": world.run(BY_NAME)["task_id"]}
    world.parts.publications.remove("both")
    assert world.post(resume | {"payload": {"n": 2, "k": 1}}).status == 404
    assert world.run(resume)["final_output"] == [1, "x"]


def test_another_tasks_payload_is_held_to_the_inputs_once_its_payer_is_known(world):
    unfit, fit = (
        {"resume": world.run(flow(STEPS[0], payload=payload))["task_id"], "workflow": "both"}
        for payload in ({"n": "x", "k": 1}, {"n": 1})
    )
    assert world.quote(unfit).json == world.quote(fit).json
    before = world.spent
    assert (world.buy(unfit).json.get("code"), world.spent) == ("invalid_payload", before)
    assert world.run(fit)["final_output"] == [1, "x"]


@pytest.mark.parametrize(
    ("schema", "value", "status"),
    [
        ({"multipleOf": 0.01}, "0.07", 402),
        ({"multipleOf": 0.01}, "0.075", 400),
        ({"multipleOf": 0.01}, "1e999", 400),
        ({"multipleOf": 0.01}, '"text"', 402),
        ({"uniqueItems": True}, json.dumps([{"a": n} for n in range(500)]), 402),
        ({"uniqueItems": True}, '[{"a":1,"b":2},{"b":2.0,"a":1}]', 400),
        ({"uniqueItems": True}, "[1,true]", 402),
        ({"uniqueItems": False}, "[1,1]", 402),
    ],
    ids=lambda value: str(value)[:24],
)
def test_inputs_compare_numbers_as_they_are_written(world, schema, value, status):
    publish(world, inputs={"properties": {"n": schema}})
    assert post(world, b'{"k": 1, "n": %s}' % value.encode()).status == status


@pytest.mark.parametrize(("rules", "says"), [({}, "over 50 checks"), ({"maxItems": 9}, "too long")])
def test_checking_a_payload_has_a_budget(world, monkeypatch, rules, says):
    monkeypatch.setattr(limits, "SCHEMA_CHECKS", 50, raising=False)
    rows = {**rules, "items": {"$ref": "#"}}
    draft = "http://json-schema.org/draft-07/schema#"
    publish(world, inputs={"$schema": draft, "type": "object", "properties": {"n": rows}})
    answer = post(world, json.dumps({"k": 1, "n": [{}] * 30}).encode())
    assert (answer.status, says in answer.json["error"]) == (400, True)


def test_a_failed_workflow_fails_the_step_of_another_deployment_that_bought_it(world):
    world.b.work = failing
    inner = world.run(BY_NAME)
    world.c.work = lambda _: inner
    assert (
        "own workflow failed: The step's service answered HTTP 400" in world.run(flow("c"))["error"]
    )


def test_the_receipts_show_the_authors_share_apart_from_the_fees(world):
    status = Status.parse(json.dumps(world.run(BY_NAME)).encode())
    lines = "\n".join(text.plain for text in receipts(status))
    assert "(0.002 for agents, 0.005 for the author, 0.0035 in fees)" in lines
    assert "Pipeline → the author" in lines
