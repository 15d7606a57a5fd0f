"""`pipeline workflows`: what it publishes can be bought, and what it refuses is not stored."""

import dataclasses
import json

import pytest

from pipeline_core.protocol import limits
from tests.harness.catalog import Catalog
from tests.harness.operating import open_command, reported
from tests.harness.workflows import flow, kept, step
from tests.harness.world import WALLET
from tests.sales.test_published import AUTHOR, BY_NAME, FILE, publish

PRICE = kept(2, 2000) + 5000
EACH = step("a", for_each="{{ payload.rows }}", input={"n": "{{ item }}"})


@pytest.fixture
def pipeline(world, monkeypatch, capsys):
    return open_command(world, monkeypatch, capsys)


@pytest.fixture
def offer(pipeline):
    def run(*options, name="both", **changes):
        file = json.dumps(FILE | changes).encode()
        return pipeline("workflows", "publish", name, "-", *options, stdin=file)

    return run


def steps(*written):
    return {"workflow": flow(*written)["workflow"]}


def field(schema, **beside):
    return {"inputs": {"properties": {"unused": schema}, **beside}}


def test_a_yaml_file_is_published_at_the_price_that_a_caller_is_asked(world, pipeline, tmp_path):
    (file := tmp_path / "both.yaml").write_text(
        f"description: Two calls.\nworkflow: {json.dumps(FILE['workflow'])}\n"
        f"inputs: {json.dumps(FILE['inputs'])}\nexample: {{n: 1}}\nmarkup: 5000\nauthor: {AUTHOR}\n"
    )
    done = pipeline("workflows", "publish", " Both", file)

    assert done.out.splitlines()[:3] == [
        "Published   both, version 1",
        "URL         https://pipeline.example/entrypoints/both/invoke",
        "Price       0.0105 USDC, of which what isn't used is refunded",
    ], done.err
    assert "Warning" not in done.out
    assert world.run(BY_NAME)["payment"]["amount"] == PRICE == 10_500
    assert world.token.balance(AUTHOR) == 5000
    assert reported(pipeline("workflows", "publish", "both", file, "--json"))["version"] == 2


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"name": "two words"}, "can't be a workflow's name"),
        ({"name": "pipeline"}, "can't be a workflow's name"),
        ({"name": "a"}, "is an agent's id"),
        ({"name": "trace"}, "is an agent's id"),
        ({"inputs": {"type": "thing"}}, "not valid JSON Schema"),
        ({"inputs": {"$schema": 7}}, "not valid JSON Schema"),
        ({"inputs": {"$schema": []}}, "not valid JSON Schema"),
        (field({"pattern": "("}), "not valid JSON Schema"),
        (field({"$ref": "https://schemas.example/a.json"}), "leads outside it"),
        (field({"items": {"$ref": "#/$defs/missing"}}), "leads outside it"),
        (field({"$ref": "#/parts/x"}, parts={"x": {"not": {"$ref": "b.json"}}}), "leads outside"),
        (field({"$ref": "#/required"}, required=["n"]), "other than a schema"),
        (field({"$ref": "#/properties/unused"}), "back to itself"),
        ({"inputs": {"allOf": [{"$ref": "#"}]}}, "back to itself"),
        ({"example": {"n": "one"}}, "The example would be refused: payload.n does not fit"),
        ({"example": {"n": 1}, **steps(step("a", input={"m": "{{ payload.m }}"}))}, "payload.m"),
        (steps(step("x", "nobody")), "nobody"),
        (steps(step("a", input={"n": "{{ later.n }}"})), "later"),
        (steps("a", step("b", for_each="{{ a.rows }}")), "max_items"),
        (steps(EACH | {"max_items": 60}, EACH | {"id": "b", "max_items": 60}), "120 calls"),
        (
            steps(step("x", {"url": "https://x.example/", "max_price": 6_000_000}, input={})),
            "5.00 USDC",
        ),
        ({"author": WALLET.address.lower()}, "own wallet"),
        ({"author": "0x" + "00" * 20}, "zero address"),
        ({"author": None}, "author"),
        ({"markup": 0.005}, "markup"),
    ],
)
def test_a_refusal_is_one_line_and_stores_nothing(world, offer, changes, says):
    done = offer(**changes)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1), done.err
    assert says in done.err
    assert world.parts.publications.names() == []


def test_references_within_the_schema_are_accepted(offer):
    tree = {"$anchor": "tree", "properties": {"children": {"items": {"$ref": "#tree"}}}}
    inputs = field({"$ref": "#/$defs/tree"}, **{"$defs": {"tree": tree}})
    inputs["inputs"]["properties"]["$ref"] = {"default": {"$ref": "data, and no reference"}}
    assert offer(**inputs).code == 0


def test_the_stacks_own_settings_decide(world, offer):
    world.deploy(PayTo=AUTHOR)
    assert "own wallet" in offer().err
    world.deploy(PayTo="none", MaxWorkflowCost=1999)
    assert "0.001999 USDC" in offer().err
    world.deploy(MaxWorkflowCost=2000, WorkflowFee=4000)
    assert reported(offer("--json"))["price"] == PRICE + 1000


def test_a_workflow_and_a_published_agent_cannot_share_a_name(world, offer):
    catalog = Catalog(world)
    catalog.publish({"listed": world.entries["a"]})
    assert "is an agent's id" in offer(name="listed").err

    changes = dataclasses.replace(catalog.publisher, workflows=["both"]).publish(
        {"both": world.entries["a"]}
    )
    assert changes.refused == {"both": "is the name of a published workflow"}


def test_a_full_stack_takes_a_new_version_but_no_new_name(world, offer, monkeypatch):
    monkeypatch.setattr(limits, "PUBLICATIONS", 1)
    publish(world)
    assert "the limit is 1" in offer(name="another").err
    assert reported(offer("--json"))["version"] == 2


def test_a_price_that_depends_on_the_payload_is_given_for_the_example(offer):
    assert "depends on the payload\n" in offer(**steps(EACH)).out
    done = offer(**steps(EACH), example={"n": 1, "rows": [1, 2]})
    assert "depends on the payload, and is 0.0105 USDC for the example" in done.out


def test_it_is_listed_and_shown_until_it_is_removed(world, pipeline):
    example = {"n": 10**30 + 1}
    publish(world, description="Two\x1b[2J\ncalls, né.", example=example)
    listed, shown = pipeline("workflows", "list").out, pipeline("workflows", "show", "BOTH").out

    assert listed.splitlines()[1].split()[:3] == ["both", "1", "0.0105"]
    assert (len(listed.splitlines()), "\x1b" in listed + shown) == (2, False)
    assert all(fact in shown for fact in ("/both/invoke", str(10**30 + 1), '"required": ["n"]'))
    [one] = reported(pipeline("workflows", "list", "--json"))["workflows"]
    assert reported(pipeline("workflows", "show", "both", "--json")) == one
    assert (one["price"], one["example"], one["inputs"]) == (PRICE, example, FILE["inputs"])

    slip = pipeline("workflows", "remove", "bothh")
    assert (slip.code, '"both"' in slip.err) == (2, True)
    assert pipeline("workflows", "remove", "both").out == "Removed both.\n"
    assert pipeline("workflows", "list").out == "No workflow is published.\n"
    assert (pipeline("workflows", "show", "both").code, world.post(BY_NAME).status) == (2, 404)
