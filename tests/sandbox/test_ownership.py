"""Whose signature an authorization bears, asked of real wallets on the sandbox's chain."""

import pytest
from eth_abi import encode
from eth_account import Account

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http
from pipeline_core.money.chain.chain import Chain, ChainDown
from pipeline_core.money.ownership import signed_by_payer
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.signing import KeySigner, sign_transfer
from pipeline_core.protocol.wire import Authorization
from tests.harness.proxy import proxy_to, replying
from tests.harness.smart_wallet import SmartWallet

OTHER = "0x" + "11" * 20
ERC_6492 = "6492" * 16


@pytest.fixture
def chain(market):
    return Chain(Http(), market.rpc_url, BASE, Clock())


def signed(signer, payer=None):
    terms = {"value": 1, "valid_after": 0, "valid_before": 1, "nonce": "0x" + "00" * 32}
    authorization = Authorization(payer=payer or signer.address, payee=OTHER, **terms)
    return sign_transfer(signer, BASE, authorization)


def test_a_key_signs_for_its_own_address_alone(chain):
    key = KeySigner(Account.create().key)
    assert signed_by_payer(chain, signed(key))
    assert not signed_by_payer(chain, signed(key, OTHER))
    assert not signed_by_payer(chain, signed(key, "0x" + "4".zfill(40)))  # it echoes its input


def test_a_smart_wallet_vouches_for_its_owner_alone(market, chain):
    wallet = SmartWallet(market)
    assert signed_by_payer(chain, signed(wallet))
    assert not signed_by_payer(chain, signed(SmartWallet(market), wallet.address))
    assert not signed_by_payer(chain, signed(KeySigner(Account.create().key), wallet.address))


def test_a_signature_wrapped_for_deployment_is_unwrapped(market, chain):
    plain = signed(SmartWallet(market))
    parts = [OTHER, b"deploy", bytes.fromhex(plain.signature[2:])]
    wrapped = "0x" + encode(["address", "bytes", "bytes"], parts).hex() + ERC_6492
    assert signed_by_payer(chain, plain.model_copy(update={"signature": wrapped}))
    assert not signed_by_payer(chain, plain.model_copy(update={"signature": "0xff" + ERC_6492}))


def test_a_failing_node_is_not_a_no(market):
    with proxy_to(market.rpc_url) as node:
        node.behave = replying(200, {"error": {"code": -32603, "message": "internal error"}})
        with pytest.raises(ChainDown):
            signed_by_payer(Chain(Http(), node.url, BASE, Clock()), signed(SmartWallet(market)))
