"""A workflow that release 1.0 stored keeps the meaning that it was sold with."""

import json

import pytest

from pipeline_core.infra import aws
from pipeline_core.infra.stored import Blob
from pipeline_core.protocol.rawjson import dump
from tests.harness.workflows import flow, step

ANSWER = {"rows": [{"a": 1, "n": "1,000"}, {"a": 0, "n": "$5"}], "lines": "x\r\ny\n"}
# Each template, and what that release made of it.
MEANINGS = {
    "{{ a.rows[?a > `0`].n }}": ["1,000"],
    "{{ a.rows[*].a }}": [1, 0],
    "{{ a.rows[*].[a] }}": [[1], [0]],
    "{{ a.rows[*].[a.b] }}": [[None], [None]],
    r"{{ '\y\n\'' }}": r"\y\n'",
    "12 {{ a.unit }}": "12 null",
    "{{ a.rows.n }}": None,
    "{{ a.rows[?n == x] }}": [],
    "{{ !a.rows == a.unit }}": True,
    "{{ a.unit == 'x' || 'y' }}": "y",
    "{{ a.rows[1].a && 'yes' }}": "yes",
    "{{ [a.rows[0].a == '1', a.rows == 'x', contains(a.rows[*].a, '1')] }}": [False] * 3,
    "{{ [a.rows[0].n > '$5', max(a.rows[*].n), sort_by(a.rows, &n)[0].a] }}": [True, "1,000", 0],
    "{{ [to_number(a.rows[0].n), to_string(a.unit), to_array(a.unit)] }}": [None, "null", [None]],
    '{{ split(a.lines, `"\\n"`) }}': ["x\r", "y", ""],
}


def as_released(*steps, output=None):
    blank = dict.fromkeys(["input", "needs", "if", "for_each", "max_items"]) | {"optional": False}
    return {"steps": [blank | s | {"agent": [s["agent"]]} for s in steps], "output": output}


def store_as_released(world, task_id, workflow):
    """Put it in the place of a task's own, whose steps have the same agents and waits."""
    table, key = "TasksTable", {"pk": {"S": task_id}}
    item, plan = aws.dynamodb().get_item(TableName=table, Key=key)["Item"], world.task(task_id).plan
    texts = map(dump, (workflow, workflow["output"]))
    plan.wiring, plan.output = (Blob(size=len(text), inline=bytes(text)) for text in texts)
    aws.dynamodb().put_item(TableName=table, Item=item | {"document": {"S": plan.document()}})
    world.deploy()


def publish_as_released(workflow):
    file = {"workflow": workflow, "description": "Old.", "inputs": {"type": "object"}}
    item = {"pk": {"S": "workflow#old"}, "version": {"N": "1"}}
    document = {"S": json.dumps(file, separators=(",", ":"))}
    aws.dynamodb().put_item(TableName="LedgerTable", Item=item | {"document": document})


@pytest.mark.parametrize("ended", [True, False])
def test_a_tasks_result_reads_as_it_did(world, ended):
    world.a.work = lambda _: ANSWER
    task_id = world.submit(flow(step("a", input={}), output="{{ a }}"))
    if ended:
        world.work()
    store_as_released(world, task_id, as_released(step("a", input={}), output=[*MEANINGS]))
    world.work()

    status = world.status(task_id)
    assert (status["status"], status["warnings"]) == ("completed", [])
    assert dict(zip(MEANINGS, status["final_output"], strict=True)) == MEANINGS


def test_a_publication_is_still_sold_run_and_resumed(world):
    world.a.work = lambda _: ANSWER
    mail = world.add_seller("mail", inputs={"cc": {}, "to": {}}, work=lambda _: {"status": "error"})
    fields = {"to": r"{{ item.n }}{{ '\y' }}", "cc": "to {{ item.nobody }}"}
    each = step("m", "mail", for_each="{{ a.rows[?a > `0`] }}", max_items=2, input=fields)
    publish_as_released(as_released(step("a"), each, output="{{ m[0].status }} {{ a.unit }}"))

    status = world.run({"workflow": "old"})
    assert (status["final_output"], mail.inputs) == ("error null", [{"to": r"1,000\y"}])
    assert world.run({"resume": status["task_id"]})["final_output"] == "error null"
    assert len(mail.inputs) == 1


def test_a_caller_cannot_ask_for_the_old_rules(world):
    body = flow("a")
    body["workflow"]["dated"] = True
    assert world.post(body).json["code"] == "unknown_field"
