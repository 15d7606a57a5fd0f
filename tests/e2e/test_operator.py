"""The operator's commands, against a stack with a known history."""

import csv
import io
import json
import time

import pytest
from eth_account import Account

from distill_pipeline.operator.ledger import read_ledger, record_withdrawal
from tests.harness.caller import TRACE, TRACE_FORGE
from tests.harness.proxy import replying, then
from tests.harness.rig import open_rig


@pytest.fixture(scope="module")
def shared_rig():
    with open_rig() as opened:
        yield opened


@pytest.fixture(scope="module")
def history(shared_rig):
    caller = shared_rig.caller()
    gated = {**TRACE_FORGE, "payload": {"log": "hello"}, "session_id": "\x1b[2Jclear"}
    tasks = [caller.run(body)["task_id"] for body in (TRACE, TRACE_FORGE, gated)]
    return [shared_rig.closed_account(task_id) for task_id in tasks]


def test_the_ledger_totals_exports_and_reconciles(history, pipeline):
    done = pipeline("ledger", "--reconcile")
    totals = dict(line.split()[:2] for line in done.stdout.splitlines()[:4])
    assert totals == {"Revenue": "0.09", "Cost": "0.05", "Refunds": "0.018", "Margin": "0.022"}
    assert "match the chain; 0 are open" in done.stdout

    rows = csv.DictReader(io.StringIO(pipeline("ledger", "--csv", "-").stdout))
    last = [
        (r["kind"], r["agent"], r["amount"]) for r in rows if r["task_id"] == history[2].task_id
    ]
    assert last == [("charge", "", "30000"), ("step", "trace", "10000"), ("refund", "", "18000")]
    assert "Revenue     0.00" in pipeline("ledger", "--since", "2999-01-01").stdout


@pytest.mark.parametrize(
    "lie",
    [
        {"amount": 9999},
        {"transaction": "0x" + "ab" * 32},
        {"status": "unpaid", "transaction": None},
    ],
)
def test_reconciling_finds_an_entry_that_the_chain_contradicts(rig, history, pipeline, lie):
    dynamodb, table = rig.aws("dynamodb"), rig.resource("LedgerTable")
    key = {"pk": {"S": f"task#{history[0].task_id}"}}
    true = dynamodb.get_item(TableName=table, Key=key)["Item"]
    account = json.loads(true["document"]["S"])
    account["calls"]["0"]["payment"] |= lie
    dynamodb.put_item(TableName=table, Item={**true, "document": {"S": json.dumps(account)}})
    done = pipeline("ledger", "--reconcile")
    dynamodb.put_item(TableName=table, Item=true)

    assert done.returncode == 1
    assert f"step {history[0].task_id}" in done.stderr


def test_a_tasks_story_is_told_before_and_after_its_data_is_erased(rig, history, pipeline):
    account = history[2]
    before = pipeline("task", account.task_id.upper()).stdout
    assert "can_submit" in before
    assert "\x1b" not in before

    rig.sweep(time.time() + 700)
    after = pipeline("task", account.task_id).stdout
    for fact in ("partial", "erased", "forge failed (gate_closed)", account.refund.transaction):
        assert fact in after
    assert pipeline("task", "nope").returncode == 1


def test_doctor_passes_a_healthy_stack(pipeline):
    done = pipeline("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("ok  ") == 7


def test_doctor_names_each_failure_and_its_mend(rig, pipeline):
    rig["facilitator"].behave = replying(401)
    rig["rpc"].behave = replying(200, {"result": "0x1"})
    rig["forge"].behave = replying(404)
    done = pipeline("doctor")

    assert done.returncode == 1
    for text in ("FacilitatorKeyId", "is on chain 1, not 8453", "Set RpcUrl", "forge: is down"):
        assert text in done.stdout


def test_a_withdrawal_needs_a_yes_and_is_sent_once(rig, pipeline):
    to = Account.create().address
    assert rig.sandbox.wallet_address in pipeline("wallet").stdout
    assert pipeline("wallet", "withdraw", to, "1.5", answer="n\n").returncode == 1
    assert rig.market.balance(to) == 0

    rig["facilitator"].script(then(replying(500)))
    assert pipeline("wallet", "withdraw", to, "1.5", answer="y\n").returncode == 0
    assert rig.market.balance(to) == 1_500_000
    assert "Withdrawn   1.50" in pipeline("ledger", "--reconcile").stdout


def test_an_interrupted_withdrawal_is_finished_from_the_chain(rig, history, pipeline):
    assert pipeline("wallet", "withdraw", "0x" + "22" * 20, "0.25", "--yes").returncode == 0
    with rig.core() as parts:
        [sent] = [
            m.transfer
            for m in read_ledger(parts.settings.ledger_table)
            if m.transfer.amount == 250_000
        ]
        before_the_answer = {"status": "pending", "transaction": None, "final": False}
        record_withdrawal(parts.tasks, sent.model_copy(update=before_the_answer))

    assert f"250000,paid,{sent.transaction}" in pipeline("ledger", "--csv", "-").stdout


@pytest.mark.parametrize(
    ("address", "amount", "says"),
    [
        ("0x104b5768FE505c400dd98F447665CB5c6fca388a", "1", "checksum"),
        ("0x" + "00" * 20, "1", "zero"),
        ("0x" + "11" * 20, "1,5", "such as 2.50"),
        ("0x" + "11" * 20, "1000", "can spare"),
    ],
)
def test_a_doubtful_withdrawal_is_refused(rig, pipeline, address, amount, says):
    done = pipeline("wallet", "withdraw", address, amount, "--yes")
    assert (done.returncode > 0, says in done.stderr, rig["facilitator"].seen) == (True, True, [])


def test_a_stack_that_does_not_exist_is_one_clear_error(pipeline):
    done = pipeline("doctor", "--stack", "nope")
    assert (done.returncode, "stack nope" in done.stderr) == (1, True)
