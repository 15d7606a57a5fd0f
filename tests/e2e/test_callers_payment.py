"""One authorization buys one task, whatever the caller or the facilitator does."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import proxy
from tests.harness.caller import LOG, TRACE, TRACE_FORGE, eventually
from tests.harness.proxy import replying, then


def settling(seen):
    return seen.path.endswith("/settle")


def settlements(rig):
    return [seen for seen in rig["facilitator"].seen if settling(seen)]


def unsettled(status, reason):
    return replying(status, {"success": False, "errorReason": reason, "transaction": ""})


def identified(payment, key):
    payment["extensions"]["payment-identifier"]["info"]["id"] = key
    return payment


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_a_replayed_payment_returns_the_same_task(rig, caller):
    payment = caller.sign()
    first = caller.post(TRACE, payment)
    caller.wait(first.json()["task_id"])

    signed = payment["payload"]
    signed["authorization"]["from"] = signed["authorization"]["from"].lower()
    signed["authorization"]["nonce"] = "0x" + signed["authorization"]["nonce"][2:].upper()
    respelt = json.dumps(dict(reversed(TRACE.items())), indent=4).encode()
    again = caller.post(respelt, payment)

    assert again.json() == {**first.json(), "status": "completed"}
    assert again.headers["payment-response"] == first.headers["payment-response"]
    assert again.headers["idempotent-replayed"] == "true"
    assert (caller.spent, len(rig["facilitator"].seen)) == (30000, 2)


def test_twenty_copies_at_once_give_one_task_and_one_charge(rig, caller):
    before, payment = rig.earnings(), caller.sign()
    answers = at_once([lambda: caller.post(TRACE, payment)] * 20)

    assert {answer.status_code for answer in answers} <= {200, 202}
    [task_id] = {answer.json()["task_id"] for answer in answers}
    assert caller.wait(task_id)["status"] == "completed"
    assert (caller.spent, rig.earned_since(before)) == (30000, {"trace": 10000})
    assert len(settlements(rig)) == 1


def test_a_copy_verified_after_the_original_settled_is_not_asked_to_pay_again(rig, caller):
    payment, settled = caller.sign(), threading.Event()
    rig["facilitator"].script(lambda seen, forward: settled.wait(60) and forward())
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(caller.post, TRACE, payment)
        eventually(lambda: rig["facilitator"].seen)
        original = caller.post(TRACE, payment)
        settled.set()

    answer = slow.result()
    if answer.status_code == 503:  # on a busy machine its verification may time out
        answer = caller.post(TRACE, payment)
    assert answer.json()["task_id"] == original.json()["task_id"]


def test_a_used_payment_with_another_request_or_signature_is_409(caller):
    payment = caller.sign()
    caller.post(TRACE, payment)
    other_request = caller.post(TRACE_FORGE, payment)
    payment["payload"]["signature"] = "0x" + "11" * 65
    other_signature = caller.post(TRACE, payment)

    assert (other_request.status_code, other_signature.status_code) == (409, 409)
    assert "task_id" not in other_request.text + other_signature.text
    assert caller.spent == 30000


def test_the_header_and_the_extension_are_two_spellings_of_one_key(rig, caller):
    key = str(uuid.uuid4())
    answers = [
        caller.buy(TRACE, {"Idempotency-Key": key}),
        caller.buy(TRACE, {"Idempotency-Key": f'"{key}"'}),
        caller.post(TRACE, identified(caller.sign(), key)),
    ]

    assert len({answer.json()["task_id"] for answer in answers}) == 1
    assert (caller.spent, len(settlements(rig))) == (30000, 1)
    assert caller.buy(TRACE_FORGE, {"Idempotency-Key": key}).status_code == 409
    both = caller.post(TRACE, identified(caller.sign(), key), {"Idempotency-Key": "other"})
    assert (both.status_code, caller.spent) == (400, 30000)


def test_ten_fresh_signatures_under_one_key_at_once_are_charged_once(rig, caller):
    payments = [caller.sign() for _ in range(10)]
    key = {"Idempotency-Key": "k"}
    answers = at_once([lambda p=payment: caller.post(TRACE, p, key) for payment in payments])

    [task_id] = {answer.json()["task_id"] for answer in answers}
    assert caller.wait(task_id)["status"] == "completed"
    assert (caller.spent, len(settlements(rig))) == (30000, 1)


def test_a_key_belongs_to_its_verified_payer(rig):
    owner, other, key = rig.caller(funds=30000), rig.caller(), {"Idempotency-Key": "k"}
    task_id = owner.buy(TRACE, key).json()["task_id"]
    assert other.buy(TRACE, key).json()["task_id"] != task_id

    impostor = other.sign()
    impostor["payload"]["authorization"]["from"] = owner.address
    assert other.post(TRACE, impostor, key).status_code == 402
    # Not even if the facilitator looks at the empty wallet before it looks at the signature.
    rig["facilitator"].script(
        replying(400, {"isValid": False, "invalidReason": "insufficient_funds"})
    )
    assert other.post(TRACE, impostor, key).status_code == 402


def test_a_retry_is_recognised_though_the_first_charge_emptied_the_wallet(rig):
    caller, key = rig.caller(funds=30000), {"Idempotency-Key": "k"}
    first, again = caller.buy(TRACE, key), caller.buy(TRACE, key)
    assert again.json()["task_id"] == first.json()["task_id"]


def test_a_retry_is_recognised_before_the_price_and_the_chain_are_checked(rig, caller):
    key = {"Idempotency-Key": "k"}
    first = caller.buy(TRACE, key)
    rig["rpc"].behave = replying(500)
    again = caller.post(TRACE, caller.sign(amount="25000"), key)
    assert (again.json()["task_id"], caller.spent) == (first.json()["task_id"], 30000)


def test_a_refused_settlement_is_402_and_frees_the_payment_and_the_key(rig, caller):
    payment, key = caller.sign(), {"Idempotency-Key": "k"}
    body = {**TRACE, "callback_url": "https://your-agent.com/refused"}
    rig["facilitator"].script(unsettled(400, "insufficient_funds"), when=settling)
    refused = caller.post(body, payment, key)
    assert (refused.status_code, caller.spent, rig["trace"].seen) == (402, 0, [])
    assert "insufficient_funds" in refused.json()["error"]

    task_id = caller.post(body, payment, key).json()["task_id"]
    rig.market.inbox.wait(task_id, 90)
    assert caller.spent == 30000
    assert [d.path for d in rig.market.inbox.deliveries].count("/refused") == 1


UNCLEAR = {
    "500": replying(500, "<html>"),
    "pending": unsettled(500, "settlement_pending"),
    "nonce used": unsettled(200, "invalid_exact_evm_nonce_already_used"),
    "transaction failed": unsettled(200, "transaction_failed"),
    "an unlisted reason": unsettled(400, "something_new"),
    "success with no transaction": replying(200, {"success": True, "transaction": ""}),
    "dropped": proxy.dropping,
}


@pytest.mark.parametrize("unclear", UNCLEAR.values(), ids=UNCLEAR)
def test_an_unknown_settlement_that_landed_is_202_and_runs(rig, caller, unclear):
    rig["facilitator"].script(then(unclear), when=settling)
    answer = caller.buy(TRACE)

    assert answer.status_code == 202
    assert "payment-response" not in answer.headers
    status = caller.wait(answer.json()["task_id"])
    assert (status["status"], status["payment"]["status"]) == ("completed", "paid")
    assert caller.spent == 30000


def test_a_settlement_that_hangs_is_202_and_nothing_is_spent_until_it_lands(rig, caller):
    release = threading.Event()
    rig["facilitator"].script(lambda seen, forward: release.wait(90) and forward(), when=settling)
    answer = caller.buy(TRACE)
    status = caller.poll(answer.json()["task_id"]).json()
    assert (answer.status_code, status["status"]) == (202, "queued")
    assert (status["payment"]["status"], rig["trace"].seen) == ("pending", [])

    release.set()
    assert caller.wait(status["task_id"])["status"] == "completed"


def test_a_payment_that_never_lands_fails_free_and_releases_its_key(rig, caller):
    body = {**TRACE_FORGE, "callback_url": "https://your-agent.com/hook"}
    key = {"Idempotency-Key": "k"}
    rig["facilitator"].script(replying(504), when=settling)
    task_id = caller.post(body, caller.sign(max_timeout_seconds=16), key).json()["task_id"]
    assert caller.buy(body, key).json()["task_id"] == task_id

    status = caller.wait(task_id)
    assert (status["status"], status["failed_at"]) == ("failed", "trace")
    assert (status["payment"]["status"], status["payment"]["refund"]) == ("unpaid", None)
    assert (caller.spent, rig["trace"].seen) == (0, [])
    assert json.loads(rig.market.inbox.wait(task_id, 90).body) == status

    assert caller.buy(body, key).json()["task_id"] != task_id


def test_a_nonce_spent_on_a_smaller_transfer_buys_nothing(rig, caller):
    payment = caller.sign()
    nonce = payment["payload"]["authorization"]["nonce"]

    def settle_the_twin(seen, forward):
        caller.transfer(rig.sandbox.pay_to, 1, nonce)
        return forward()

    rig["facilitator"].script(settle_the_twin, when=settling)
    status = caller.wait(caller.post(TRACE, payment).json()["task_id"])

    assert (status["status"], status["payment"]["status"]) == ("failed", "unpaid")
    assert (caller.spent, rig["trace"].seen) == (1, [])


def test_an_aborted_execution_still_ends_its_task(rig, caller):
    release = threading.Event()
    rig["forge"].on_paid(lambda seen, forward: release.wait(90) and forward())
    task_id = caller.submit({**TRACE_FORGE, "callback_url": "https://your-agent.com/hook"})
    eventually(lambda: rig["forge"].paid)
    rig.aws("stepfunctions").stop_execution(executionArn=rig.execution_arn(task_id))
    ended = caller.wait(task_id)
    release.set()  # the step goes on to pay Forge, after its task has ended

    assert (ended["status"], ended["failed_at"]) == ("partial", "forge")
    assert rig.market.inbox.wait(task_id, 90).headers["x-distill-event"] == "pipeline.partial"
    assert (rig.closed_account(task_id).cost, caller.spent) == (30000, 30000)
    later = caller.poll(task_id).json()
    assert later["steps"][1].pop("payment")["status"] == "paid"
    assert ended["steps"][1].pop("payment")["status"] == "pending"
    assert (later["status"], later["steps"][1]) == (ended["status"], ended["steps"][1])


def test_the_ledger_holds_no_callers_data(rig, caller):
    body = {
        "pipeline": ["trace", "forge"],
        "payload": {"log": LOG.replace("fetch", "private")},
        "session_id": "private",
        "callback_url": "https://your-agent.com/private",
    }
    rig["forge"].on_paid(replying(400, {"error": "private"}))
    task_id = caller.buy(body, {"Idempotency-Key": "private"}).json()["task_id"]
    caller.wait(task_id)

    ledger = rig.aws("dynamodb").scan(TableName=rig.resource("LedgerTable"))["Items"]
    assert task_id in str(ledger)
    assert "private" not in str(ledger)
    assert all("format" in item for item in ledger)
