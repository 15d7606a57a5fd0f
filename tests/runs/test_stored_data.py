"""What a release stored must open in every later one. Never regenerate format-1.json."""

import json
from pathlib import Path

import pytest

from pipeline_core.infra import aws
from pipeline_core.language.registry import build_registry, read_entries
from pipeline_core.money.transfer import derive_nonce
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.request import parse_request, parse_steps
from pipeline_core.runs.calls.script_runner import ScriptRunner
from pipeline_core.runs.model.call import call_key
from pipeline_core.runs.store import formats
from pipeline_core.sales.claims import Claims, Ticket

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())
TASK_ID = STORED["status"]["task_id"]


@pytest.fixture
def task(world):
    for table, stored_items in STORED["tables"].items():
        for item in stored_items:
            aws.dynamodb().put_item(TableName=table, Item=item)
    return world.parts.tasks.require(TASK_ID)


def holds(new, old):
    """Fields may be added, at any depth."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_stored_task_gives_the_status_that_it_gave(world, task):
    assert holds(json.loads(world.parts.statuses.read(task)), STORED["status"])
    wiring = parse_steps(world.parts.blobs.get(task.plan.wiring))
    assert [step.agent for step in wiring] == STORED["request"]["pipeline"]


def test_its_claims_still_recognise_a_retry(world, task):
    charge, request = task.hold.charge, parse_request(json.dumps(STORED["request"]).encode())
    ticket = Ticket(BASE, charge.payer, charge.nonce, "k", "", request.fingerprint())
    standing = Claims(world.parts.tasks).look_up(ticket, task.hold.created_at)

    assert standing.on_authorization.same_request
    assert standing.on_key.task.id == TASK_ID


def test_its_nonces_are_derived_as_they_were(task):
    """Or a task in flight during an upgrade could pay twice."""
    assert task.hold.payment_for("0").nonce == derive_nonce(TASK_ID, call_key(0))
    assert task.debts[task.hold.shares["refund"].debt].transfer.nonce == derive_nonce(
        TASK_ID, "refund"
    )


def runner_without(world, task, *withdrawn):
    offered = {name: agent for name, agent in build_registry({}).items() if name not in withdrawn}
    world.parts.registry = offered
    return ScriptRunner(world.parts.content_store.open(world.task(task.id)), "54366")


def test_its_agent_is_not_called_once_it_is_withdrawn(world, task):
    with pytest.raises(StepFailure, match="The operator has withdrawn trace") as failure:
        runner_without(world, task, "trace").route(task.run, task.run.calls["0"])
    assert failure.value.code == "agent_withdrawn"


def test_the_verdict_of_its_withdrawn_agent_still_closes_a_gate(world, task):
    with pytest.raises(StepFailure, match="can_submit: false"):
        runner_without(world, task, "trace").route(task.run, task.run.calls["1"])


def test_a_withdrawn_agent_keeps_what_it_replaces_and_a_deleted_one_is_never_paid():
    shield, deleted = read_entries(formats._entries(["shield", "deleted"], {})).values()
    assert (shield.enabled, shield.replaces) == (False, {"request": "/sanitized_request"})
    assert (deleted.enabled, deleted.max_price) == (False, 0)


def test_its_history_is_put_in_the_journal_once(world, task):
    for _ in range(2):
        world.parts.sweep(task.hold.created_at)
    entries = world.parts.ledger.entries(0, 2**40)

    assert sorted(entry.kind for entry in entries) == ["debt", "hold"]
    assert sum(entry.postings["funds"] for entry in entries) == task.hold.margin == 2000
    assert holds(json.loads(world.parts.statuses.read(world.task(TASK_ID))), STORED["status"])
