import json

import pytest

from pipeline_core.batches.rows import row_id
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.publication import parse_publication
from tests.batches.outcomes import failing
from tests.harness.batches import ROW, WORKFLOW_FEE, numbered, rows_of, step
from tests.harness.parties import reply

AUTHOR, MARKUP = "0x" + "a7" * 20, 5000
STEP = step(id="ask", input={"n": "{{ payload.n }}", "key": "SECRET {{ payload.SECRET || '' }}"})
FILE = {
    "description": "One call.",
    "workflow": {"steps": [STEP], "output": "{{ ask.n }}"},
    "inputs": {"properties": {"n": {"type": "integer"}}},
    "markup": MARKUP,
    "author": AUTHOR,
}


def publish(world, **changes):
    world.parts.publications.publish(parse_publication("recipe", 0, rawjson.dump(FILE | changes)))


@pytest.fixture(autouse=True)
def published(world):
    publish(world)


def test_the_author_earns_once_for_each_row_that_completes(world):
    world.a.work = failing(1)
    first = world.run({"workflow": "recipe", "rows": numbered(0, 1, 2, 2, "x")})
    assert [row["cost"] for row in rows_of(world, first)] == [ROW + MARKUP, 500, ROW + MARKUP, 0, 0]
    world.a.work = dict
    publish(world, markup=9000)
    assert world.run({"resume": first["task_id"]})["spent"] == WORKFLOW_FEE + ROW + MARKUP
    for _ in range(3):
        world.sweep(after=4000)
    assert world.token.balance(AUTHOR) == 3 * MARKUP


def test_new_rows_in_a_resume_buy_the_latest_version(world):
    first = world.run({"workflow": "recipe", "rows": numbered(0)})["task_id"]
    publish(world, markup=9000)
    again = world.run({"resume": first, "rows": numbered(0, 1)})
    assert [row["cost"] for row in rows_of(world, again)] == [0, ROW + 9000]


def test_nothing_of_a_private_workflow_shows_in_its_rows(world):
    world.a.work = lambda given: reply(400, {"error": given}) if given["n"] else given
    request = {"workflow": "recipe", "rows": [*numbered(0, 1), {"secret": 1}], "debug": True}
    task_id = world.run(request)["task_id"]
    seen = [world.quote(request).json, world.quote({"resume": task_id}).json, world.status(task_id)]
    seen += [world.rows(task_id, index=index).json for index in range(3)]
    seen += [world.status(row_id(task_id, index)) for index in range(2)]
    seen.append(world.quote(request | {"rows": [{"secret": 1}]}).json)
    assert not [one for one in map(json.dumps, seen) if "SECRET" in one or '"a"' in one]
