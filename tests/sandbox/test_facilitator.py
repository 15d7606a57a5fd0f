from concurrent.futures import ThreadPoolExecutor

import pytest

from distill_pipeline.sandbox.market import open_market
from tests.sandbox.buyer import Buyer, http


def as_v1(request):
    """The two versions sign the same authorization, and wrap it differently."""
    payment, terms = request["paymentPayload"], request["paymentRequirements"]
    named = {"x402Version": 1, "scheme": "exact", "network": "base"}
    terms |= {"maxAmountRequired": terms.pop("amount"), "resource": payment["resource"]["url"]}
    return {
        "x402Version": 1,
        "paymentPayload": named | {"payload": payment["payload"]},
        "paymentRequirements": terms | {"network": "base"},
    }


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def order(request):
    """A buyer's request to the facilitator, in each version."""
    wrap = as_v1 if request.param == 1 else dict
    return lambda buyer: wrap(buyer.facilitator_request())


def ask(market, action, request):
    return http.post(f"{market.facilitator_url}/{action}", json=request).json()


def settle_at_once(market, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: ask(market, "settle", request), requests))


def test_verifying_moves_no_money(market, order, buyer):
    assert ask(market, "verify", order(buyer))["isValid"]
    assert buyer.spent == 0


def test_concurrent_payments_all_settle(market, buyer):
    earned = market.balance(market.payees["trace"])
    settled = settle_at_once(market, [buyer.facilitator_request() for _ in range(30)])
    assert len({reply["transaction"] for reply in settled if reply["success"]}) == 30
    assert buyer.spent == market.balance(market.payees["trace"]) - earned == 300_000


def test_concurrent_copies_of_a_payment_settle_once(market, order, buyer):
    settled = settle_at_once(market, [order(buyer)] * 10)
    reasons = [reply["errorReason"] for reply in settled if not reply["success"]]
    assert reasons == ["invalid_exact_evm_nonce_already_used"] * 9
    assert buyer.spent == 10_000


def test_short_balance_is_named_and_leaves_the_authorization_usable(market, order):
    buyer = Buyer(market, funds=9_999)
    request = order(buyer)
    reason = "invalid_exact_evm_insufficient_funds"
    assert ask(market, "verify", request)["invalidReason"] == reason
    assert ask(market, "settle", request)["errorReason"] == reason
    market.fund(buyer.address, 1)
    assert ask(market, "settle", request)["success"]


@pytest.mark.parametrize(("action", "field"), [("verify", "invalid"), ("settle", "error")])
def test_paying_oneself_is_a_400_with_a_reason_and_a_message(market, order, buyer, action, field):
    request = order(buyer)
    request["paymentRequirements"]["payTo"] = buyer.address.lower()
    reply = http.post(f"{market.facilitator_url}/{action}", json=request)
    assert (reply.status_code, reply.json()[f"{field}Reason"]) == (400, "self_send_not_allowed")
    assert reply.json()[f"{field}Message"]


@pytest.mark.parametrize(("length", "status"), [(500, 200), (501, 400)])
def test_a_description_has_at_most_500_characters(market, order, buyer, length, status):
    request = order(buyer)
    described = request["paymentPayload"].get("resource", request["paymentRequirements"])
    described["description"] = "x" * length
    assert http.post(f"{market.facilitator_url}/verify", json=request).status_code == status


def test_altered_authorization_is_refused(market, order, buyer):
    request = order(buyer)
    request["paymentPayload"]["payload"]["authorization"]["nonce"] = "0x" + "1" * 64
    assert ask(market, "verify", request)["invalidReason"] == "invalid_exact_evm_payload_signature"


@pytest.mark.parametrize("action", ["verify", "settle"])
@pytest.mark.parametrize("body", ["{nope", "{}", "[" * 200_000], ids=["broken", "empty", "deep"])
def test_malformed_body_is_a_400(market, action, body):
    assert http.post(f"{market.facilitator_url}/{action}", content=body).status_code == 400


def test_malformed_authorization_is_a_400(market, order, buyer):
    request = order(buyer)
    request["paymentPayload"]["payload"]["authorization"]["value"] = "plenty"
    assert http.post(f"{market.facilitator_url}/verify", json=request).status_code == 400


def test_both_versions_are_supported(market):
    kinds = http.get(f"{market.facilitator_url}/supported").json()["kinds"]
    assert {(k["x402Version"], k["network"]) for k in kinds} == {(1, "base"), (2, "eip155:8453")}


@pytest.mark.parametrize(
    "change",
    [
        {"payTo": "0x" + "66" * 20},
        {"amount": "10001", "maxAmountRequired": "10001"},
        {"network": "base-sepolia"},
        {"extra": {"name": "USDC", "version": "2"}},
    ],
)
def test_a_payment_for_other_terms_is_not_settled(market, order, buyer, change):
    request = order(buyer)
    request["paymentRequirements"] = request["paymentRequirements"] | change
    assert http.post(f"{market.facilitator_url}/settle", json=request).status_code == 400
    assert buyer.spent == 0


def test_an_amount_under_its_minimum_is_only_called_invalid():
    with open_market(smallest_transfer=10_001) as market:
        request = (buyer := Buyer(market)).facilitator_request()
        assert ask(market, "verify", request)["invalidReason"] == "invalid_payload"
        assert ask(market, "settle", request)["errorReason"] == "invalid_payload"
        assert buyer.spent == 0
