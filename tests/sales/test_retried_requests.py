"""A caller who sends a request again, after an answer, a refusal or no news, pays once."""

import json
import uuid

import pytest

from pipeline_core.infra import aws
from tests.harness.proxy import decode, encode, replying, then, unsettled
from tests.harness.taps import Tap, breaking
from tests.harness.world import CALLBACK, CALLER

A, AB = {"pipeline": ["a"], "payload": {"n": 1}}, {"pipeline": ["a", "b"]}
HOOKED = {**AB, "callback_url": CALLBACK, "callback_secret": "s"}


@pytest.fixture
def facilitator(world):
    return Tap(world, "facilitator")


def identified(header, key):
    identifier = {"payment-identifier": {"info": {"required": False, "id": key}}}
    return encode(decode(header) | {"extensions": identifier})


def test_a_replayed_payment_returns_the_same_task_however_it_is_spelt(world, facilitator):
    header = world.sign(A)
    first = world.post(A, header)
    world.work()

    payment = decode(header)
    signed = payment["payload"]["authorization"]
    signed |= {"from": signed["from"].lower(), "nonce": "0x" + signed["nonce"][2:].upper()}
    again = world.post(json.dumps(dict(reversed(A.items())), indent=4).encode(), encode(payment))

    assert again.json == {**first.json, "status": "completed"}
    assert again.headers["PAYMENT-RESPONSE"] == first.headers["PAYMENT-RESPONSE"]
    assert again.headers["Idempotent-Replayed"] == "true"
    assert (world.spent, len(facilitator.seen)) == (30000, 2)


def test_a_used_payment_with_another_request_or_signature_is_409(world):
    payment = decode(world.sign(A))
    world.post(A, encode(payment))
    other_request = world.post(AB, encode(payment))
    payment["payload"]["signature"] = "0x" + "11" * 65
    other_signature = world.post(A, encode(payment))

    assert (other_request.status, other_signature.status) == (409, 409)
    assert "task_id" not in f"{other_request.json}{other_signature.json}"
    assert world.spent == 30000


def test_the_header_and_the_extension_are_two_spellings_of_one_key(world):
    key = str(uuid.uuid4())
    answers = [
        world.buy(A, idempotency_key=key),
        world.buy(A, idempotency_key=f'"{key}"'),
        world.post(A, identified(world.sign(A), key)),
    ]

    assert len({answer.json["task_id"] for answer in answers}) == 1
    assert (world.spent, len(world.facilitator.settlements)) == (30000, 1)
    assert world.buy(AB, idempotency_key=key).status == 409
    both = world.post(A, identified(world.sign(A), key), idempotency_key="other")
    assert (both.status, world.spent) == (400, 30000)


def test_a_copy_verified_after_the_original_settled_is_not_asked_to_pay_again(world, facilitator):
    payment, original = world.sign(A), []
    facilitator.script(lambda _, forward: original.append(world.post(A, payment)) or forward())
    copy = world.post(A, payment)

    assert (copy.json["task_id"], world.spent) == (original[0].json["task_id"], 30000)


def test_a_copy_in_the_last_seconds_is_not_refused_while_the_original_is_charged(
    world, facilitator
):
    payment, copies = world.sign(A, seconds=13), []

    def verify_slowly(_, forward):
        world.clock.sleep(4.1)
        copies.append(world.post(A, payment))
        return forward()

    facilitator.script(verify_slowly)
    original = world.post(A, payment)
    assert (copies[0].status, original.status, world.spent) == (402, 402, 0)


def test_a_refused_settlement_is_402_and_frees_the_payment_and_the_key(world, facilitator):
    payment = world.sign(HOOKED)
    facilitator.on_settle(unsettled(400, "insufficient_funds"))
    refused = world.post(HOOKED, payment, idempotency_key="k")
    world.work()
    assert (refused.status, world.spent, world.a.authorizations) == (402, 0, [])
    assert "insufficient_funds" in refused.json["error"]

    task_id = world.post(HOOKED, payment, idempotency_key="k").json["task_id"]
    world.work()
    world.sweep(after=400)
    assert world.spent == 30000
    assert [delivery["task_id"] for delivery in world.receiver.deliveries] == [task_id]


@pytest.mark.parametrize(
    ("status", "body", "answered"),
    [
        (401, "Unauthorized", 503),
        (429, {"errorType": "rate_limit_exceeded"}, 503),
        (402, {"errorType": "payment_method_required"}, 503),
        (400, {"errorReason": "kyt_risk_detected", "errorMessage": "Risky payer"}, 402),
    ],
)
def test_a_payment_whose_settlement_never_began_can_be_sent_again_and_is_not_refunded(
    world, facilitator, status, body, answered
):
    payment = world.sign(A)
    facilitator.on_settle(replying(status, body))
    answer = world.post(A, payment)
    assert (answer.status, "Risky payer" in str(answer.json)) == (answered, answered == 402)

    task_id = world.post(A, payment).json["task_id"]
    world.work()
    world.sweep(after=400)
    assert (world.status(task_id)["status"], world.spent) == ("completed", 30000)
    assert world.unfinished == []


UNCLEAR = {
    "a page": replying(500, "<html>"),
    "a 200 with a used nonce": unsettled(200, "invalid_exact_evm_nonce_already_used"),
    "transaction failed": unsettled(200, "transaction_failed"),
    "an unlisted reason": unsettled(400, "something_new"),
    "a bad signature": unsettled(400, "invalid_exact_evm_payload_signature"),
    "an empty hash": replying(200, {"success": True, "transaction": ""}),
    "dropped": breaking,
}


@pytest.mark.parametrize("unclear", UNCLEAR.values(), ids=UNCLEAR)
def test_an_unclear_settlement_has_no_receipt_until_the_chain_shows_it(world, facilitator, unclear):
    facilitator.on_settle(then(unclear))
    answer = world.buy(A)
    assert (answer.status, "PAYMENT-RESPONSE" in answer.headers) == (202, False)

    world.work()
    status = world.status(answer.json["task_id"])
    assert (status["status"], status["payment"]["status"]) == ("completed", "paid")
    assert world.spent == 30000


def test_a_payment_that_never_lands_fails_free_and_releases_its_key(world, facilitator):
    facilitator.on_settle(replying(504))
    task_id = world.buy(HOOKED, idempotency_key="k").json["task_id"]
    assert world.buy(HOOKED, idempotency_key="k").json["task_id"] == task_id
    world.work()

    status = world.status(task_id)
    assert (status["status"], status["failed_at"]) == ("failed", "a")
    assert (status["payment"]["status"], status["payment"]["refund"]) == ("unpaid", None)
    assert (world.spent, world.a.authorizations) == (0, [])
    assert world.receiver.deliveries == [status]

    assert world.buy(HOOKED, idempotency_key="k").json["task_id"] != task_id


def test_an_expired_task_is_404_and_a_retry_gets_410_with_the_receipt(world):
    world.deploy(TaskTtlSeconds=8)
    body = {**A, "payload": {"large": "x" * 50_000}}
    payment = world.sign(body)
    task_id = world.post(body, payment, idempotency_key="k").json["task_id"]
    world.work()
    receipt = world.status(task_id)["payment"]
    assert aws.s3().list_objects_v2(Bucket="bucket")["KeyCount"]
    world.clock.sleep(9)
    assert world.status(task_id)["code"] == "task_not_found"

    world.sweep(after=2)
    objects = aws.s3().list_objects_v2(Bucket="bucket")
    assert (world.parts.tasks.require(task_id).kept, objects["KeyCount"]) == (None, 0)
    for retry in (world.post(body, payment), world.buy(body, idempotency_key="k")):
        assert (retry.status, retry.json["payment"]) == (410, receipt)
        assert "PAYMENT-RESPONSE" in retry.headers
    assert world.spent == 30000


def test_the_ledger_holds_no_callers_data(world):
    body = {
        **AB,
        "payload": {"n": "private"},
        "session_id": "private",
        "callback_secret": "private",
    }
    Tap(world, "b").on_paid(replying(400, {"error": "private"}))
    world.buy({**body, "callback_url": f"{CALLBACK}private"}, idempotency_key="private")
    world.work()

    ledger = aws.dynamodb().scan(TableName="LedgerTable")["Items"]
    assert "private" in world.receiver.deliveries[0]["error"]
    assert CALLER.address in str(ledger)
    assert "private" not in str(ledger)
    assert all("format" in item for item in ledger)
