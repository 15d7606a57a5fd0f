"""The money rules, when facilitators, sellers and AWS do the worst that they are known to do."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from distill_pipeline.sandbox.market import sample_rows
from distill_pipeline.sandbox.sandbox import sandbox_registry
from distill_pipeline.sandbox.stack import PROJECT
from tests.e2e.test_callers_payment import settling, unsettled
from tests.e2e.test_step_failures import asking, refusing
from tests.harness.caller import TRACE, TRACE_FORGE, eventually
from tests.harness.fresh import Fresh, copy_layer
from tests.harness.proxy import passing, proxy_to, replying, then
from tests.harness.rig import open_rig

THROTTLED = replying(
    400, {"__type": "com.amazonaws.dynamodb.v20120810#ThrottlingException", "message": "Slow down"}
)


@pytest.fixture(scope="module")
def aws():
    with proxy_to("http://127.0.0.1") as opened:
        yield opened


@pytest.fixture(scope="module")
def shared_rig(aws):
    environment = {"AWS_ENDPOINT_URL": aws.url}
    with open_rig({"AuthorizationSeconds": "15"}, environment=environment) as opened:
        aws.target = opened.sandbox.emulator.url
        yield opened


def task_of(rig, caller):
    ledger = rig.aws("dynamodb").scan(TableName=rig.resource("LedgerTable"))["Items"]
    [key] = [i["pk"]["S"] for i in ledger if caller.address in i.get("document", {}).get("S", "")]
    return key.removeprefix("task#")


@pytest.mark.parametrize("reason", ["invalid_payload", "invalid_exact_evm_payload_signature"])
def test_a_settlement_that_lands_and_is_called_invalid_runs_its_task(rig, caller, reason):
    rig["facilitator"].script(then(unsettled(400, reason)), when=settling)
    answer = caller.buy(TRACE)

    assert answer.status_code == 202
    assert (caller.wait(answer.json()["task_id"])["status"], caller.spent) == ("completed", 30000)


def test_money_that_lands_after_a_definite_refusal_goes_back_whole(rig, caller):
    rig["facilitator"].script(then(unsettled(400, "insufficient_funds")), when=settling)
    assert caller.buy(TRACE).status_code == 402

    assert (rig.closed_account(task_of(rig, caller)).refunded, caller.spent) == (30000, 0)
    assert rig["trace"].seen == []


@pytest.mark.parametrize(
    ("status", "body", "answered"),
    [
        (401, "Unauthorized", 503),
        (429, {"errorType": "rate_limit_exceeded"}, 503),
        (402, {"errorType": "payment_method_required"}, 503),
        (400, {"errorReason": "kyt_risk_detected", "errorMessage": "Risky payer"}, 402),
    ],
)
def test_a_settlement_that_never_started_is_answered_at_once(rig, caller, status, body, answered):
    payment = caller.sign()
    rig["facilitator"].script(replying(status, body), when=settling)
    answer = caller.post(TRACE, payment)
    assert (answer.status_code, "Risky payer" in answer.text) == (answered, answered == 402)

    refused = task_of(rig, caller)
    assert caller.wait(caller.post(TRACE, payment).json()["task_id"])["status"] == "completed"
    assert (rig.closed_account(refused).refunded, caller.spent) == (0, 30000)


def test_an_answer_that_was_paid_for_survives_a_throttled_table(rig, caller, aws):
    def answer_and_throttle(seen, forward):
        aws.script(*[THROTTLED] * 5, when=lambda seen: b'"Item"' in seen.body)
        return forward()

    rig["trace"].on_paid(answer_and_throttle)
    assert (caller.run(TRACE)["status"], len(rig["trace"].paid)) == ("completed", 1)
    aws.behave = passing


def test_a_copy_in_the_last_seconds_is_not_refused_while_the_original_is_charged(rig, caller):
    payment, copied = caller.sign(max_timeout_seconds=13), threading.Event()
    expiry = int(payment["payload"]["authorization"]["validBefore"])
    rig["facilitator"].script(lambda seen, forward: (forward(), copied.wait(60))[0])
    with ThreadPoolExecutor(1) as pool:
        original = pool.submit(caller.post, TRACE, payment)
        eventually(lambda: time.time() > expiry - 8.9)
        copy = caller.post(TRACE, payment)
        copied.set()

    assert (copy.status_code, original.result().status_code, caller.spent) == (402, 402, 0)


def test_a_passing_fault_at_a_sellers_facilitator_is_retried_under_one_nonce(rig, caller):
    rig["trace"].on_paid(refusing("unable to estimate gas"), replying(402), refusing("HTTP 503"))
    status = caller.run(TRACE)

    authorizations = [seen.payment["payload"]["authorization"] for seen in rig["trace"].paid]
    assert (status["status"], len({one["nonce"] for one in authorizations})) == ("completed", 1)
    assert int(authorizations[0]["validBefore"]) > rig["trace"].paid[0].at + 60  # its timeout


def test_the_first_error_is_not_hidden_by_a_retrys(rig, caller):
    rig["trace"].on_paid(replying(500, {"error": "out of memory"}), replying(400))
    assert "out of memory" in caller.run(TRACE)["error"]


def test_signing_for_less_does_not_lower_what_the_first_signature_could_take(rig, caller):
    rig["trace"].on_paid(asking(amount="9000"), replying(400))
    assert caller.run(TRACE)["steps"][0]["payment"]["amount"] == 10000


def test_one_unreadable_payment_does_not_hold_up_the_others(rig, caller):
    def hiding_traces_payment(seen, forward):
        hidden = rig["trace"].paid[-1].payment["payload"]["authorization"]["nonce"][2:]
        answer = forward()
        return replying(500)(seen, forward) if hidden in f"{seen.body}{answer.data}" else answer

    def pay_and_hide(seen, forward):
        rig["rpc"].behave = hiding_traces_payment
        return forward()

    rig["forge"].on_paid(pay_and_hide)
    task_id = caller.run(TRACE_FORGE)["task_id"]
    rig.invoke("BooksFunction", {"detail": {"task_id": task_id}})
    assert [payment.final for payment in rig.task(task_id).account.payments] == [False, True]


def test_fields_that_a_later_release_stored_are_kept(rig, caller):
    release = threading.Event()
    rig["trace"].on_paid(lambda seen, forward: release.wait(60) and forward())
    task_id = caller.submit(TRACE)
    eventually(lambda: rig["trace"].paid)
    dynamodb, table = rig.aws("dynamodb"), rig.resource("LedgerTable")
    where = {"TableName": table, "Key": {"pk": {"S": f"task#{task_id}"}}}
    item = dynamodb.get_item(**where)["Item"]
    account = json.loads(item["document"]["S"])
    account["charge"]["memo"] = account["coupon"] = "later"
    later = {"document": {"S": json.dumps(account)}, "revision": {"S": "x"}, "tags": {"SS": ["a"]}}
    dynamodb.put_item(TableName=table, Item=item | later)
    release.set()

    rig.closed_account(task_id)
    item = dynamodb.get_item(**where)["Item"]
    assert (item["document"]["S"].count('"later"'), item["tags"]) == (2, {"SS": ["a"]})


def test_a_webhook_whose_sender_keeps_raising_is_given_up_and_its_data_erased(rig, caller):
    s3, bucket = rig.aws("s3"), rig.resource("Bucket")
    events, bus = rig.aws("events"), rig.resource("EventBus")
    rule = {"Name": rig.resource("WebhookFunctionOwed").rpartition("|")[2], "EventBusName": bus}
    events.disable_rule(**rule)  # to the sweep, a sender that never runs is one that always raises
    body = {"pipeline": ["refine"], "payload": {"data": sample_rows(60)}}
    task_id = caller.run({**body, "callback_url": "https://your-agent.com/"})["task_id"]
    rig.closed_account(task_id)
    for page in range(1001):
        s3.put_object(Bucket=bucket, Key=f"{task_id}/status/{page}.json", Body=b"{}")

    for minutes in (*range(2, 14), 5 * 24 * 60):
        rig.sweep(time.time() + 60 * minutes)
    events.enable_rule(**rule)

    letters = rig.aws("sqs").receive_message(QueueUrl=rig.resource("DeadLetters"))
    assert task_id in str(letters.get("Messages"))
    assert s3.list_objects_v2(Bucket=bucket, Prefix=task_id)["KeyCount"] == 0
    assert task_id not in str(rig.aws("dynamodb").scan(TableName=rig.resource("TasksTable")))


def test_a_task_keeps_an_agent_that_is_withdrawn_while_it_runs(rig, caller, tmp_path):
    def deployed(name, agents):
        registry = sandbox_registry(rig.market, agents, {})
        return Fresh(rig.sandbox, copy_layer(PROJECT / "layers/core", tmp_path / name, registry))

    before, after = deployed("before", {}), deployed("after", {"trace": {"enabled": False}})
    task_id = before.paid_task(caller, TRACE_FORGE)
    before.step(task_id, 0)
    after.step(task_id, 1)

    assert caller.poll(task_id).json()["status"] == "completed"
