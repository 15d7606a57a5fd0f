"""What the chain says of an authorization, read from the sandbox's real token."""

import secrets
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from eth_account import Account

from distill_pipeline.sandbox.market import node, open_market
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http
from pipeline_core.money.chain.chain import Chain, ChainDown
from pipeline_core.money.coinbase import request_token
from pipeline_core.money.facilitator import Facilitator
from pipeline_core.money.sending import send_transfer
from pipeline_core.money.transfer import Paid, Refused, Transfer, Unknown
from pipeline_core.protocol.networks import BASE, BASE_SEPOLIA
from pipeline_core.protocol.signing import KeySigner

PAYEE, STRANGER = "0x" + "11" * 20, "0x" + "22" * 20


@pytest.fixture(scope="module")
def market():
    with open_market() as opened:
        yield opened


@pytest.fixture
def chain(market):
    return Chain(Http(), market.rpc_url, BASE, Clock())


@pytest.fixture
def signer(market):
    signer = KeySigner(Account.create().key)
    market.fund(signer.address, 1000)
    return signer


@pytest.fixture
def transfer(signer):
    now, nonce = int(time.time()), "0x" + secrets.token_hex(32)
    return Transfer(
        network="eip155:8453",
        payer=signer.address,
        payee=PAYEE,
        amount=100,
        nonce=nonce,
        signed_at=now,
        valid_before=now + 60,
    )


@pytest.fixture
def settle(market, signer, transfer):
    facilitator = Facilitator(Http(), market.facilitator_url, Clock())
    return lambda **changes: send_transfer(transfer.model_copy(update=changes), signer, facilitator)


def test_an_unused_authorization_is_unknown_until_it_expires(chain, transfer):
    assert chain.verdict(transfer) == Unknown()
    transfer.valid_before = int(time.time()) - 2
    assert chain.verdict(transfer) == Refused("expired")


def test_a_payment_is_found_many_log_windows_back(market, chain, transfer, settle, monkeypatch):
    monkeypatch.setattr(node, "MAX_LOG_BLOCKS", 2)
    paid = settle()
    for _ in range(7):
        market.fund(STRANGER, 1)
    assert chain.verdict(transfer) == paid == Paid(paid.transaction, 100)


def test_a_nonce_spent_on_someone_else_is_no_payment(chain, transfer, settle):
    settle(payee=STRANGER)
    assert isinstance(chain.verdict(transfer), Refused)


def test_a_smaller_transfer_pays_a_step_but_not_a_charge(chain, transfer, settle):
    settle(amount=99)
    assert chain.verdict(transfer).amount == 99
    assert isinstance(chain.charge_verdict(transfer), Refused)


def test_a_node_on_another_network_proves_nothing(market, transfer):
    with pytest.raises(ChainDown, match="Base Sepolia"):
        Chain(Http(), market.rpc_url, BASE_SEPOLIA, Clock()).verdict(
            transfer.model_copy(update={"network": BASE_SEPOLIA.id})
        )


def test_a_transfer_on_another_network_is_never_ruled_out(chain, transfer):
    transfer.network, transfer.valid_before = BASE_SEPOLIA.id, int(time.time()) - 60
    assert "another network" in chain.verdict(transfer).cause


def test_a_coinbase_key_in_pem_signs_with_es256():
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    token = request_token(
        "id", pem.decode().replace("\n", "\\n"), "POST", "https://cdp.example/x402/settle"
    )

    claims = jwt.decode(token, key.public_key(), ["ES256"])
    assert (claims["uris"], claims["exp"] - claims["nbf"]) == (
        ["POST cdp.example/x402/settle"],
        120,
    )


def test_an_arrival_is_read_with_the_nonce_that_authorized_it(chain, transfer, settle):
    paid = settle()
    arrived, blocks = chain.arrivals([transfer.payee], None, transfer.signed_at - 1, 10)

    [moved] = [one for one in arrived if one.transaction == paid.transaction]
    assert (moved.nonce, moved.amount) == (transfer.nonce, transfer.amount)
    assert chain.arrivals([transfer.payee], blocks.stop, 0, 10)[0] == []
