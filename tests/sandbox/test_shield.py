import base64
import json
import time

import pytest
from eth_utils import encode_hex, keccak
from werkzeug import Request, Response

from distill_pipeline.sandbox.market import serve
from tests.sandbox.buyer import envelope, http

PAYLOAD = {
    "request": {
        "url": "https://api.example.com/txns?rows=3&owner=a%40b.com",
        "description": "raw txns",
        "metadata": {"email": "a@b.com"},
    },
    "payment_requirements": {"scheme": "exact", "asset": "0x8335…2913", "payTo": "0x104b…388A"},
}
BODY = json.dumps(envelope(PAYLOAD)).encode()
DOMAIN = {
    "name": "Shield_x402_Middleware",
    "version": "2.0",
    "chainId": 8453,
    "verifyingContract": "0x" + "0" * 40,
}
FIELDS = [
    {"name": "amount", "type": "uint256"},
    {"name": "nonce", "type": "uint256"},
    {"name": "deadline", "type": "uint256"},
    {"name": "payerAddress", "type": "address"},
    {"name": "resourceHash", "type": "bytes32"},
]


def call_shield(buyer, url, **changes):
    resource = f"{buyer.quote(url).resource.url}|POST|{encode_hex(keccak(BODY))}"
    message = {
        "amount": 5_000,
        "nonce": 1,
        "deadline": int(time.time()) + 300,
        "payerAddress": buyer.address,
        "resourceHash": encode_hex(keccak(text=resource)),
    } | changes
    signed = buyer.account.sign_typed_data(DOMAIN, {"PaymentAuthorization": FIELDS}, message)
    fields = {name: str(value) for name, value in message.items()}
    header = base64.b64encode(
        json.dumps(fields | {"signature": encode_hex(signed.signature)}).encode()
    )
    headers = buyer.payment_header(url) | {"x-shield-authorization": header}
    return http.post(url, content=BODY, headers=headers)


def test_shield_redacts_and_answers_with_a_bare_envelope(market, buyer):
    reply = call_shield(buyer, market.agents["shield"]).json()
    assert reply["status"] == "ok"
    assert reply["output"]["sanitized_request"] == {
        "url": "https://api.example.com/txns?rows=3&owner=[REDACTED]",
        "description": "raw txns",
        "metadata": {"email": "[REDACTED]"},
    }
    assert reply["output"]["payment_requirements"] == PAYLOAD["payment_requirements"]
    assert set(reply["output"]["replay_guard"]) == {"nonce", "timestamp", "hmac_sha256"}
    assert buyer.spent == 5_000


def test_shield_wants_its_second_header(buyer):
    assert buyer.call("shield", PAYLOAD).status_code == 401
    assert buyer.spent == 0


@pytest.mark.parametrize("change", [{"deadline": 1}, {"payerAddress": "0x" + "1" * 40}])
def test_shield_refuses_a_stale_or_borrowed_authorization(market, buyer, change):
    assert call_shield(buyer, market.agents["shield"], **change).status_code == 401
    assert buyer.spent == 0


def test_shield_refuses_a_reused_nonce(market, buyer):
    statuses = [call_shield(buyer, market.agents["shield"], nonce=n).status_code for n in (1, 1, 2)]
    assert statuses == [200, 401, 200]


def test_shield_charges_before_it_refuses_a_wrong_resource_hash(market, buyer):
    response = call_shield(buyer, market.agents["shield"], resourceHash="0x" + "1" * 64)
    assert response.status_code == 403
    assert buyer.spent == 5_000


@pytest.mark.parametrize("dropped", ["host", None], ids=["rewrites-host", "keeps-host"])
def test_shield_works_through_a_proxy(market, buyer, dropped):
    @Request.application
    def proxy(request):
        headers = {name: value for name, value in request.headers if name.lower() != dropped}
        reply = http.post(market.agents["shield"], content=request.get_data(), headers=headers)
        quote = {name: value for name, value in reply.headers.items() if "payment" in name}
        return Response(reply.content, reply.status_code, quote)

    with serve(proxy) as origin:
        assert call_shield(buyer, origin + "/entrypoints/shield/invoke").status_code == 200
