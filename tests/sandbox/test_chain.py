import time
from importlib.resources import files

import pytest
import vyper
from eth_abi import encode
from eth_utils import encode_hex, keccak

from distill_pipeline.sandbox.market import USDC, node, usdc
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http
from pipeline_core.money.chain.chain import Chain
from pipeline_core.money.transfer import Refused, Transfer
from pipeline_core.protocol.networks import BASE
from tests.sandbox.buyer import FUNDS, http

USED = encode_hex(keccak(b"AuthorizationUsed(address,bytes32)"))
CANCELED = encode_hex(keccak(b"AuthorizationCanceled(address,bytes32)"))
TRANSFER = encode_hex(keccak(b"Transfer(address,address,uint256)"))
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
DOMAIN = {"name": "USD Coin", "version": "2", "chainId": 8453, "verifyingContract": USDC}
PACKED = "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,bytes)"


@pytest.fixture
def rpc(market):
    """Returns the call's result, or else its error."""

    def call(method, *params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = http.post(market.rpc_url, json=body).json()
        return reply.get("error") or reply["result"]

    return call


def calldata(function, *arguments):
    types = function[function.index("(") + 1 : -1].split(",")
    return {"to": USDC, "data": encode_hex(keccak(text=function)[:4] + encode(types, arguments))}


def send(rpc, buyer, call):
    nonce = int(rpc("eth_getTransactionCount", buyer.address, "latest"), 16)
    fields = {"chainId": 8453, "nonce": nonce, "gas": 200_000, "gasPrice": 0}
    signed = buyer.account.sign_transaction(call | fields)
    transaction = rpc("eth_sendRawTransaction", encode_hex(signed.raw_transaction))
    return rpc("eth_getTransactionReceipt", transaction)


def redemption(request, change_signature=lambda signature: signature):
    payload = request["paymentPayload"]["payload"]
    terms = payload["authorization"]
    numbers = [int(terms[name]) for name in ("value", "validAfter", "validBefore")]
    signature = change_signature(bytes.fromhex(payload["signature"][2:]))
    nonce = bytes.fromhex(terms["nonce"][2:])
    return calldata(PACKED, terms["from"], terms["to"], *numbers, nonce, signature)


def test_committed_bytecode_is_the_compiled_source():
    source = files(usdc.__package__).joinpath("usdc.vy").read_text()
    compiled = vyper.compile_code(source, output_formats=["bytecode_runtime"])
    assert compiled["bytecode_runtime"] == encode_hex(usdc.runtime_code())


def test_chain_has_the_id_of_base(rpc):
    assert rpc("eth_chainId") == hex(8453)


def test_chain_time_follows_the_clock_when_busy_and_when_idle(market, buyer, rpc):
    for _ in range(20):
        market.fund(buyer.address, 1)
    busy = int(rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16)
    assert busy <= time.time()
    time.sleep(1)
    assert int(rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16) > busy


def test_call_at_an_earlier_block_sees_that_blocks_state(market, buyer, rpc):
    before = rpc("eth_blockNumber")
    send(rpc, buyer, calldata("transfer(address,uint256)", market.payees["forge"], 7))
    balance = calldata("balanceOf(address)", buyer.address)
    assert int(rpc("eth_call", balance, before), 16) == FUNDS
    assert int(rpc("eth_call", balance, "latest"), 16) == FUNDS - 7


def test_redeemed_authorization_logs_its_use_and_then_the_transfer(buyer, rpc):
    request = buyer.facilitator_request()
    receipt = send(rpc, buyer, redemption(request))
    logged = [(log["logIndex"], log["topics"][0]) for log in receipt["logs"]]
    assert logged == [("0x0", USED), ("0x1", TRANSFER)]

    nonce = request["paymentPayload"]["payload"]["authorization"]["nonce"]
    query = {
        "address": USDC,
        "fromBlock": receipt["blockNumber"],
        "topics": [[CANCELED, USED], None, nonce],
    }
    assert rpc("eth_getLogs", query) == receipt["logs"][:1]


def test_high_s_twin_of_a_signature_is_rejected(buyer, rpc):
    def twin(signature):
        s = CURVE_ORDER - int.from_bytes(signature[32:64])
        return signature[:32] + s.to_bytes(32) + bytes([55 - signature[64]])

    error = rpc("eth_call", redemption(buyer.facilitator_request(), twin), "latest")
    assert "invalid signature 's' value" in error["message"]


def test_canceled_authorization_reads_as_used_and_moves_nothing(market, buyer, rpc):
    request = buyer.facilitator_request()
    nonce = bytes.fromhex(request["paymentPayload"]["payload"]["authorization"]["nonce"][2:])
    fields = [{"name": "authorizer", "type": "address"}, {"name": "nonce", "type": "bytes32"}]
    signed = buyer.account.sign_typed_data(
        DOMAIN, {"CancelAuthorization": fields}, {"authorizer": buyer.address, "nonce": nonce}
    )
    cancel = "cancelAuthorization(address,bytes32,uint8,bytes32,bytes32)"
    signature = signed.v, signed.r.to_bytes(32), signed.s.to_bytes(32)
    receipt = send(rpc, buyer, calldata(cancel, buyer.address, nonce, *signature))

    assert [log["topics"][0] for log in receipt["logs"]] == [CANCELED]
    state = calldata("authorizationState(address,bytes32)", buyer.address, nonce)
    assert int(rpc("eth_call", state, "latest"), 16) == 1
    assert "used or canceled" in rpc("eth_call", redemption(request), "latest")["message"]
    assert buyer.spent == 0

    # So the service must not take the flag for a payment.
    now, service = int(time.time()), Chain(Http(), market.rpc_url, BASE, Clock())
    fields = {"payer": buyer.address, "payee": buyer.address, "nonce": "0x" + nonce.hex()}
    transfer = Transfer(
        network="eip155:8453", **fields, amount=1, signed_at=now, valid_before=now + 60
    )
    assert service.verdict(transfer) == Refused("canceled")


def test_log_queries_span_at_most_two_hundred_blocks(rpc):
    assert isinstance(rpc("eth_getLogs", {"fromBlock": "0x0", "toBlock": hex(199)}), list)
    assert "limited" in rpc("eth_getLogs", {"fromBlock": "0x0", "toBlock": hex(200)})["message"]


def test_old_state_is_pruned(market, buyer, rpc, monkeypatch):
    monkeypatch.setattr(node, "STATE_BLOCKS", 2)
    before = rpc("eth_blockNumber")
    for _ in range(2):
        market.fund(buyer.address, 1)
    balance = calldata("balanceOf(address)", buyer.address)
    assert "pruned" in rpc("eth_call", balance, before)["message"]


def test_unknown_blocks_and_transactions_are_null(rpc):
    assert rpc("eth_getBlockByNumber", hex(10**9), False) is None
    assert rpc("eth_getTransactionReceipt", "0x" + "0" * 64) is None


@pytest.mark.parametrize(
    ("call", "code"),
    [(["eth_nope"], -32601), (["eth_call"], -32602), (["eth_getLogs", 1], -32602)],
)
def test_bad_call_gets_a_json_rpc_error(rpc, call, code):
    assert rpc(*call)["code"] == code
