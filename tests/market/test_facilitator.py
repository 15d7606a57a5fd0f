from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.market.buyer import Buyer, http


def ask(market, action, request):
    return http.post(f"{market.facilitator_url}/{action}", json=request).json()


def settle_at_once(market, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: ask(market, "settle", request), requests))


def test_verifying_moves_no_money(market, buyer):
    assert ask(market, "verify", buyer.facilitator_request())["isValid"]
    assert buyer.spent == 0


def test_concurrent_payments_all_settle(market, buyer):
    earned = market.balance(market.payees["trace"])
    settled = settle_at_once(market, [buyer.facilitator_request() for _ in range(30)])
    assert len({reply["transaction"] for reply in settled if reply["success"]}) == 30
    assert buyer.spent == market.balance(market.payees["trace"]) - earned == 300_000


def test_concurrent_copies_of_a_payment_settle_once(market, buyer):
    settled = settle_at_once(market, [buyer.facilitator_request()] * 10)
    reasons = [reply["errorReason"] for reply in settled if not reply["success"]]
    assert reasons == ["invalid_exact_evm_nonce_already_used"] * 9
    assert buyer.spent == 10_000


def test_short_balance_is_named_and_leaves_the_authorization_usable(market):
    buyer = Buyer(market, funds=9_999)
    request = buyer.facilitator_request()
    reason = "invalid_exact_evm_insufficient_funds"
    assert ask(market, "verify", request)["invalidReason"] == reason
    assert ask(market, "settle", request)["errorReason"] == reason
    market.fund(buyer.address, 1)
    assert ask(market, "settle", request)["success"]


@pytest.mark.parametrize(("action", "field"), [("verify", "invalid"), ("settle", "error")])
def test_paying_oneself_is_a_400_with_a_reason_and_a_message(market, buyer, action, field):
    request = buyer.facilitator_request()
    request["paymentRequirements"]["payTo"] = buyer.address.lower()
    reply = http.post(f"{market.facilitator_url}/{action}", json=request)
    assert (reply.status_code, reply.json()[f"{field}Reason"]) == (400, "self_send_not_allowed")
    assert reply.json()[f"{field}Message"]


@pytest.mark.parametrize(("length", "status"), [(500, 200), (501, 400)])
def test_a_description_has_at_most_500_characters(market, buyer, length, status):
    request = buyer.facilitator_request()
    request["paymentPayload"]["resource"]["description"] = "x" * length
    assert http.post(f"{market.facilitator_url}/verify", json=request).status_code == status


def test_altered_authorization_is_refused(market, buyer):
    request = buyer.facilitator_request()
    request["paymentPayload"]["payload"]["authorization"]["nonce"] = "0x" + "1" * 64
    assert ask(market, "verify", request)["invalidReason"] == "invalid_exact_evm_payload_signature"


@pytest.mark.parametrize("action", ["verify", "settle"])
@pytest.mark.parametrize("body", ["{nope", "{}", "[" * 200_000], ids=["broken", "empty", "deep"])
def test_malformed_body_is_a_400(market, action, body):
    assert http.post(f"{market.facilitator_url}/{action}", content=body).status_code == 400


def test_malformed_authorization_is_a_400(market, buyer):
    request = buyer.facilitator_request()
    request["paymentPayload"]["payload"]["authorization"]["value"] = "plenty"
    assert http.post(f"{market.facilitator_url}/verify", json=request).status_code == 400
