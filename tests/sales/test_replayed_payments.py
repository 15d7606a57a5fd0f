"""A settled payment is public. Whoever copies it from the chain learns nothing of its task."""

import json

import pytest
from x402 import x402ResourceServerSync
from x402.schemas import PaymentPayload, PaymentRequirements

from pipeline_core.api.published import post_published
from pipeline_core.infra import aws
from pipeline_core.money.paywall import OFFERED_SECONDS
from pipeline_core.protocol import wire
from pipeline_core.protocol.networks import BASE
from tests.harness.assistant import ONE_CALL, Assistant
from tests.harness.parties import authorization_in, reply
from tests.harness.proxy import decode
from tests.harness.taps import Tap
from tests.harness.workflows import flow, step
from tests.harness.world import CALLER, WALLET, answered

A, OTHER = ({"pipeline": ["a"], "payload": {"n": n}} for n in (1, 2))


def from_the_chain(header, **extra):
    """The payment as anyone can rebuild it, which is also how a client with its own offer pays."""
    signed = decode(header)["payload"]
    terms = wire.requirements(BASE, WALLET.address, int(signed["authorization"]["value"]), 300)
    terms.extra |= extra
    return wire.encode_header(PaymentPayload(payload=signed, accepted=terms))


def secret_in(header):
    return decode(header)["accepted"]["extra"].get("retrySecret")


def post_to(world, name, body, payment=None):
    headers = {"payment-signature": payment} if payment else {}
    return answered(lambda: post_published(name, body, headers, {}, world.parts.post_invoke))


def assert_only_the_receipt(answer):
    assert (answer.status, answer.json.get("code")) == (409, "payment_replayed")
    assert answer.json.keys() == {"error", "code", "payment"}
    assert answer.json["payment"].keys() == {"status", "amount", "transaction", "payer", "network"}
    assert answer.headers.keys() <= {"PAYMENT-RESPONSE"}


def test_a_copy_gets_the_same_receipt_whether_or_not_it_guesses_the_request(world):
    payment = world.sign(A)
    first = world.post(A, payment, idempotency_key="k")
    world.work()
    copies = [
        from_the_chain(payment),
        from_the_chain(payment, retrySecret=secret_in(world.sign(A))),
    ]
    answers = [
        world.post(guess, copy, **key)
        for guess in (A, OTHER, {"resume": first.json["task_id"]})
        for copy in copies
        for key in ({}, {"idempotency_key": "k"})
    ]

    assert_only_the_receipt(answers[0])
    assert answers == [answers[0]] * len(answers)
    assert answers[0].headers["PAYMENT-RESPONSE"] == first.headers["PAYMENT-RESPONSE"]
    assert (world.post(A, payment).json["task_id"], world.spent) == (first.json["task_id"], 30000)


def test_a_copy_gets_no_task_id_after_the_task_has_expired(world):
    payment = world.sign(A)
    task_id = world.post(A, payment).json["task_id"]
    world.work()
    world.sweep(after=3600)

    assert_only_the_receipt(world.post(A, from_the_chain(payment)))
    assert world.post(A, payment).json["task_id"] == task_id


def test_a_copy_gets_nothing_from_a_published_route_or_a_tool(world):
    assistant, body = Assistant(world), b'{"n": 1}'
    assistant.publish()
    payment = world.pay(post_to(world, "echo", body))
    task_id = post_to(world, "echo", body, payment).json["task_id"]

    assert_only_the_receipt(post_to(world, "echo", body, from_the_chain(payment)))
    copy = assistant.call("echo", {"n": 1}, decode(from_the_chain(payment)))
    assert (copy.json["code"], copy.terms) == ("payment_replayed", None)
    assert task_id not in str(copy.raw)
    assert assistant.call("echo", {"n": 1}, decode(payment)).json["task_id"] == task_id


def test_a_tools_own_terms_let_its_buyer_retry(world):
    assistant = Assistant(world)
    [offer] = assistant.call("run", ONE_CALL).terms["accepts"]
    payment = assistant.sign("run", ONE_CALL) | {"accepted": offer}
    assert len({assistant.call("run", ONE_CALL, payment).json["task_id"] for _ in "12"}) == 1


def test_a_payment_that_is_being_settled_opens_neither_its_task_nor_a_key_nor_a_resume(world):
    old = world.buy(OTHER, idempotency_key="k").json["task_id"]
    world.work()
    payment, answers = world.sign(A), []

    def race(_):
        copy = from_the_chain(payment)
        answers.append(world.post(A, copy))
        answers.append(world.post(OTHER, copy, idempotency_key="k"))
        answers.append(world.post({"resume": old}, copy))

    world.facilitator.instead = race
    assert world.post(A, payment).status == 200
    assert len(answers) == 3
    for answer in answers:
        assert_only_the_receipt(answer)


@pytest.mark.parametrize("echoes", [True, False])
def test_a_stranger_cannot_take_a_refused_payment_before_its_buyer_sends_it_again(world, echoes):
    world.buy(OTHER, idempotency_key="k")
    payment = world.sign(A) if echoes else from_the_chain(world.sign(A))
    world.facilitator.instead = lambda _: reply(429)
    assert world.post(A, payment).status == 503
    world.facilitator.instead = None

    copy = from_the_chain(payment)
    assert_only_the_receipt(world.post(OTHER, copy))
    assert_only_the_receipt(world.post(OTHER, copy, idempotency_key="k"))
    if echoes:
        assert_only_the_receipt(world.post(A, copy))
    assert (world.post(A, payment).status, world.spent) == (200, 60000)


@pytest.mark.parametrize("landed", [True, False], ids=["on the chain", "in the mempool"])
@pytest.mark.parametrize("wanted", ["key", "resume"])
def test_a_payment_to_another_service_with_our_payee_proves_no_payer(
    world, monkeypatch, wanted, landed
):
    task_id = world.buy(ONE_CALL, idempotency_key="k").json["task_id"]
    world.work()
    body, key = (ONE_CALL, "k") if wanted == "key" else ({"resume": task_id}, "")
    elsewhere = world.sign(body)

    def land(_=None):
        world.token.move(authorization_in(decode(elsewhere)))

    if landed:
        land()
    else:
        monkeypatch.setattr(world.clock, "sleep", land)
    answer = world.post(body, elsewhere, idempotency_key=key)
    assert (answer.status, task_id in str(answer.json)) == (402, False)


def test_a_key_finds_its_task_though_the_wallet_is_empty(world):
    task_id = world.buy(A, idempotency_key="k").json["task_id"]
    world.token.balances[CALLER.address.lower()] = 0
    assert world.buy(A, idempotency_key="k").json["task_id"] == task_id


def test_a_retry_that_sees_only_its_keys_claim_yet_is_judged_by_its_secret(world):
    payment = world.sign(A)
    task_id = world.post(A, payment, idempotency_key="k").json["task_id"]
    world.parts.tasks.items.delete("LedgerTable", [claims()[0]["pk"]["S"]])

    assert_only_the_receipt(world.post(A, from_the_chain(payment), idempotency_key="k"))
    assert world.post(A, payment, idempotency_key="k").json["task_id"] == task_id


@pytest.mark.parametrize("secret", [None, "", "short", 7, {"a": 1}])
def test_a_payment_with_no_secret_buys_and_only_its_key_finds_the_task_again(world, secret):
    payment = from_the_chain(world.sign(A), retrySecret=secret)
    task_id = world.post(A, payment, idempotency_key="k").json["task_id"]

    assert_only_the_receipt(world.post(A, payment, idempotency_key="k"))
    assert (world.buy(A, idempotency_key="k").json["task_id"], world.spent) == (task_id, 30000)


def test_a_client_may_choose_its_own_secret(world):
    payment = from_the_chain(world.sign(A), retrySecret="5f0c1d7e9a3b4c62" * 2)
    assert world.post(A, payment).json["task_id"] == world.post(A, payment).json["task_id"]


def test_a_probe_has_no_secret_to_publish(world):
    assistant = Assistant(world)
    assistant.publish()
    assistant.publish("bare", workflow=flow(step("a", input={"n": 1}))["workflow"], inputs={})
    probes = [world.post(b""), world.post(b"{}"), post_to(world, "bare", b"")]
    probes += [post_to(world, "echo", body) for body in (b"", b"{}")]

    for probe in probes:
        offers = probe.json["accepts"] + decode(probe.headers["PAYMENT-REQUIRED"])["accepts"]
        assert [offer["extra"] for offer in offers] == [{"name": "USD Coin", "version": "2"}] * 2


def test_a_workflow_that_needs_no_input_can_be_retried(world):
    Assistant(world).publish(workflow=flow(step("a", input={"n": 1}))["workflow"], inputs={})
    payment = world.pay(post_to(world, "echo", b"{}"))
    assert len({post_to(world, "echo", b"{}", payment).json["task_id"] for _ in "12"}) == 1


def test_the_secret_of_an_offer_that_was_kept_for_long_is_no_proof(world):
    kept = world.post(A)
    world.clock.sleep(2 * OFFERED_SECONDS)
    payment = world.pay(kept)

    assert world.post(A, payment).status == 200
    assert_only_the_receipt(world.post(A, payment))


def test_the_secret_reaches_neither_the_facilitator_nor_the_ledger(world):
    facilitator, payment = Tap(world, "facilitator"), world.sign(A)
    world.post(A, payment, idempotency_key="k")
    world.post(A, again := world.sign(A), idempotency_key="k")

    told = json.dumps([seen.json for seen in facilitator.seen]) + str(claims())
    assert len(facilitator.seen) == 3
    assert not any(text in told for text in ("retrySecret", secret_in(payment), secret_in(again)))


def test_an_echoed_offer_matches_the_listed_terms_by_the_x402_sdks_rule(world):
    listed = PaymentRequirements.model_validate(world.post(b"").json["accepts"][0])
    payment = PaymentPayload.model_validate(decode(world.sign(A)))
    assert x402ResourceServerSync().find_matching_requirements([listed], payment) == listed


def test_a_claim_from_before_secrets_serves_a_retry_across_the_upgrade_and_no_longer(world):
    payment = from_the_chain(world.sign(A))
    task_id = world.post(A, payment).json["task_id"]
    [claim] = claims()
    claim.pop("secret_hash", None)
    aws.dynamodb().put_item(TableName="LedgerTable", Item=claim)

    assert world.post(A, payment).json["task_id"] == task_id
    assert_only_the_receipt(world.post(OTHER, payment))
    world.clock.sleep(15 * 60)
    assert_only_the_receipt(world.post(A, payment))


def claims():
    ledger = aws.dynamodb().scan(TableName="LedgerTable")["Items"]
    return [item for item in ledger if item["pk"]["S"].startswith("claim#")]
