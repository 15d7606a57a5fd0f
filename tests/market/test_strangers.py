"""Sellers that the operator did not add by hand: imported ones, and those that a caller names."""

import json

import pytest

from pipeline_core.infra import aws
from tests.harness.parties import reply
from tests.harness.stall import PAYEE, URL, offer
from tests.harness.workflows import flow, kept, step
from tests.harness.world import WALLET

OTHER = "0x" + "66" * 20


def naming(**seller):
    return flow(
        {"agent": {"url": f"{URL}?key=secret", "max_price": 5000} | seller, "input": {"n": 1}}
    )


def test_a_named_seller_is_paid_through_the_guard_with_this_callers_money(stall, world):
    status = world.run(naming(method=" put "))

    [entry] = status["steps"]
    assert (entry["id"], entry["agent"], status["pipeline"]) == ("stall_example", URL, [URL])
    assert {(request.method, request.guarded) for request in stall.seen} == {("PUT", True)}
    assert (world.spent, world.profit) == (kept(1, 1000), 3250)
    assert "stall" not in json.dumps(aws.dynamodb().scan(TableName="LedgerTable")["Items"])


def test_a_named_sellers_polls_and_redirects_are_guarded(stall, world):
    stall.answer = lambda _: reply(202, {"poll_url": "/7"})
    stall.pages["https://stall.example/7"] = [reply(303, b"", location="http://192.168.0.1/")]
    assert "must lead to a public address" in world.run(naming())["error"]
    assert all(request.guarded for request in stall.seen)


@pytest.mark.parametrize(
    ("seller", "asks", "says"),
    [
        ({}, offer(5001), "over its maximum of 5000"),
        ({}, offer(payTo=WALLET.address.lower()), "own wallet"),
        ({"pay_to": OTHER}, offer(), "names another payee"),
        ({"max_price": 0}, offer(), "registered as free"),
    ],
)
def test_a_named_seller_is_held_to_the_callers_pins(stall, world, seller, asks, says):
    stall.offers = lambda _: [asks]
    assert says in world.run(naming(**seller))["error"]
    assert (stall.paid, world.spent) == ([], kept(1, 0))


def test_a_named_seller_that_changes_its_terms_gets_no_second_signature(stall, world):
    stall.offers = lambda request: [offer(2000 if request.payment else 1000)]
    stall.objection = lambda _: "the price has changed"
    world.run(naming())
    assert len({paid.payment["payload"]["signature"] for paid in stall.paid}) == 1


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (naming(url="http://169.254.169.254/"), "must lead to a public address"),
        (
            naming(url="https://PIPELINE.example:443/entrypoints/pipeline/invoke"),
            "deployment's own",
        ),
        (naming(url="stall.example"), "agent.url must be a URL"),
        (naming(url="https://u:p@stall.example/"), "no credentials"),
        (naming(url=f"{URL}/{{symbol}}"), 'required "symbol"'),
        (naming(url=f"{URL}?s={{symbol}}"), "only in its path"),
        (naming(url=URL + "?s={{payload.s}}"), "can't hold a template"),
        (naming(url=URL + "/{{ payload.s }}"), "can't hold a template"),
        (naming(url="https://stall.example:abc/"), "url has no valid host and port"),
        (naming(pay_to=WALLET.address), "own wallet"),
        (naming(auth="shield"), 'has no field "auth"'),
        (naming(max_price=0.001), "agent.max_price"),
        (naming(max_price=None), "agent.max_price"),
        (naming(method="TRACE"), "agent.method"),
        (flow(step("s", URL)), '{"url": …, "max_price": 1000}'),
        ({"pipeline": [{"agent": {"url": URL, "max_price": 1}}]}, "pipeline[0].agent"),
    ],
)
def test_a_seller_that_cannot_be_named_is_refused_before_payment(stall, world, body, says):
    answer = world.post(body)
    assert (answer.status, says in answer.json["error"]) == (400, True), answer.json


def test_sellers_cannot_be_named_unless_the_operator_allows_it(world):
    assert world.post(naming()).json["code"] == "sellers_closed"


def test_a_resume_that_raises_a_named_sellers_price_reuses_its_call(stall, world):
    old = world.run(naming())["task_id"]
    assert world.run({"resume": old, **naming(max_price=9000)})["steps"][0]["reused"]
    assert stall.earned == 1000


def test_a_list_with_an_imported_agent_is_priced_at_cost_plus_and_guarded(stall, world):
    stall.open(imported=True, max_price=50000, pay_to=PAYEE).offers = lambda _: [offer(50000)]
    world.run({"pipeline": [{"agent": "stall", "input": {}}, "a"]})
    assert (world.spent, world.profit) == (56000, 5000)
    assert all(request.guarded for request in stall.seen)


def test_no_stranger_gets_a_metric_of_its_own(stall, world, capsys):
    world.run(naming())
    lines = [line for line in capsys.readouterr().out.splitlines() if "StepDuration" in line]
    assert [json.loads(line)["agent"] for line in lines] == ["(others)"]


def test_an_imported_agent_may_give_fields_that_its_listings_example_lacks(stall, world):
    world.add_seller("taker", inputs={"ok": {"required": True}})
    stall.open(imported=True, outputs=["other"])
    assert world.run({"pipeline": [{"agent": "stall", "input": {}}, "taker"]})["final_output"] == {
        "ok": True
    }
