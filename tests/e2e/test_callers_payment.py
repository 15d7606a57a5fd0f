"""One authorization buys one task, whatever the caller or the facilitator does."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import proxy
from tests.harness.caller import TRACE, TRACE_FORGE, eventually
from tests.harness.proxy import replying, then
from tests.harness.rig import sent


def settlements(rig, caller):
    """Of this caller's payments alone, since an earlier test's refund may go out at any time."""
    asked = (seen for seen in rig["facilitator"].seen if seen.path.endswith("/settle"))
    payments = (seen.json["paymentPayload"]["payload"]["authorization"] for seen in asked)
    return [one for one in payments if one["from"].lower() == caller.address.lower()]


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


# Each request that is in flight starts a worker in the emulator, so a crowd is slow.
@pytest.mark.parametrize("copies", [3, pytest.param(20, marks=pytest.mark.deep)])
def test_copies_at_once_give_one_task_and_one_charge(rig, caller, copies):
    before, payment = rig.earnings(), caller.sign()
    answers = at_once([lambda: caller.post(TRACE, payment)] * copies)

    assert {answer.status_code for answer in answers} <= {200, 202}
    [task_id] = {answer.json()["task_id"] for answer in answers}
    assert caller.wait(task_id)["status"] == "completed"
    assert (caller.spent, rig.earned_since(before)) == (30000, {"trace": 10000})
    assert len(settlements(rig, caller)) == 1


@pytest.mark.parametrize("count", [3, pytest.param(10, marks=pytest.mark.deep)])
def test_fresh_signatures_under_one_key_at_once_are_charged_once(rig, caller, count):
    payments = [caller.sign() for _ in range(count)]
    key = {"Idempotency-Key": "k"}
    answers = at_once([lambda p=payment: caller.post(TRACE, p, key) for payment in payments])

    [task_id] = {answer.json()["task_id"] for answer in answers}
    assert caller.wait(task_id)["status"] == "completed"
    assert (caller.spent, len(settlements(rig, caller))) == (30000, 1)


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


def test_an_authorization_that_the_chain_shows_opens_no_key(rig, caller):
    key, elsewhere = {"Idempotency-Key": "k"}, caller.sign()
    caller.buy(TRACE, key)
    caller.transfer(rig.sandbox.pay_to, 30000, elsewhere["payload"]["authorization"]["nonce"])
    assert caller.post(TRACE, elsewhere, key).status_code == 402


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


def test_a_settlement_whose_answer_is_dropped_is_found_on_the_chain_and_runs(rig, caller):
    rig["facilitator"].on_settle(then(proxy.dropping))
    answer = caller.buy(TRACE)

    assert answer.status_code == 202
    assert "payment-response" not in answer.headers
    status = caller.wait(answer.json()["task_id"])
    assert (status["status"], status["payment"]["status"]) == ("completed", "paid")
    assert caller.spent == 30000


def test_money_that_lands_after_a_definite_refusal_goes_back_whole(rig, caller):
    rig["facilitator"].on_settle(then(proxy.unsettled(400, "insufficient_funds")))
    assert caller.buy(TRACE).status_code == 402

    ledger = rig.aws("dynamodb").scan(TableName=rig.resource("LedgerTable"))["Items"]
    [key] = [i["pk"]["S"] for i in ledger if caller.address in i.get("document", {}).get("S", "")]
    assert (sent(rig.settled(key.removeprefix("task#")), "refund").moved, caller.spent) == (
        30000,
        0,
    )
    assert rig["trace"].seen == []


def test_a_refund_is_sent_once_through_lost_answers_and_rival_attempts(rig, caller):
    def refunding(seen):
        terms = seen.path.endswith("settle") and seen.json["paymentRequirements"]
        return terms and terms["payTo"] == caller.address

    rig["facilitator"].script(replying(500), then(replying(500)), when=refunding)
    task_id = caller.run({**TRACE_FORGE, "payload": {"log": "hello"}})["task_id"]  # the gate shuts
    tasks = at_once([lambda: rig.settled(task_id)] * 3)

    assert [sent(task, "refund").moved for task in tasks] == [18000] * 3
    assert caller.spent == 12000


@pytest.mark.deep
def test_a_settlement_that_hangs_is_202_and_nothing_is_spent_until_it_lands(rig, caller):
    release = threading.Event()
    rig["facilitator"].on_settle(lambda seen, forward: release.wait(90) and forward())
    answer = caller.buy(TRACE)
    status = caller.poll(answer.json()["task_id"]).json()
    assert (answer.status_code, status["status"]) == (202, "queued")
    assert (status["payment"]["status"], rig["trace"].seen) == ("pending", [])

    release.set()
    assert caller.wait(status["task_id"])["status"] == "completed"


def test_a_nonce_spent_on_a_smaller_transfer_buys_nothing(rig, caller):
    payment = caller.sign()
    nonce = payment["payload"]["authorization"]["nonce"]

    def settle_the_twin(seen, forward):
        caller.transfer(rig.sandbox.pay_to, 1, nonce)
        return forward()

    rig["facilitator"].on_settle(settle_the_twin)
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
    assert (rig.settled(task_id).hold.cost, caller.spent) == (30000, 30000)
    later = caller.poll(task_id).json()
    assert later["steps"][1].pop("payment")["status"] == "paid"
    assert ended["steps"][1].pop("payment")["status"] == "pending"
    assert (later["status"], later["steps"][1]) == (ended["status"], ended["steps"][1])
