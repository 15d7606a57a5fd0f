"""EIP-712 signatures. This module loads eth-account, which only those who sign should pay for."""

from typing import Any, Protocol

from eth_account.messages import SignableMessage, encode_typed_data
from eth_utils.crypto import keccak

from pipeline_core.protocol.networks import Network
from pipeline_core.protocol.wire import Authorization, SignedAuthorization


class Signer(Protocol):
    @property
    def address(self) -> str: ...

    def sign(self, message: SignableMessage) -> bytes:
        """65 bytes: r, a low s, and v as 27 or 28."""


class KeySigner:
    def __init__(self, private_key: str | bytes) -> None:
        from eth_account.account import Account  # slow to load, and a KMS wallet does without

        self._account = Account.from_key(private_key)
        self.address: str = self._account.address

    def sign(self, message: SignableMessage) -> bytes:
        return bytes(self._account.sign_message(message).signature)


def typed_data(
    domain: dict[str, Any], name: str, fields: dict[str, tuple[str, Any]]
) -> SignableMessage:
    """A flat struct, given as field → (type, value)."""
    types = {name: [{"name": field, "type": kind} for field, (kind, _) in fields.items()]}
    return encode_typed_data(domain, types, {field: value for field, (_, value) in fields.items()})


def digest_of(message: SignableMessage) -> bytes:
    return keccak(b"\x19" + message.version + message.header + message.body)


def sign_transfer(
    signer: Signer, network: Network, authorization: Authorization
) -> SignedAuthorization:
    signature = signer.sign(transfer_message(network, authorization))
    return SignedAuthorization(authorization=authorization, signature="0x" + signature.hex())


def transfer_message(network: Network, authorization: Authorization) -> SignableMessage:
    domain = {
        "name": network.usdc_name,
        "version": network.usdc_version,
        "chainId": network.chain_id,
        "verifyingContract": network.usdc,
    }
    fields = {
        "from": ("address", authorization.payer.lower()),
        "to": ("address", authorization.payee.lower()),
        "value": ("uint256", authorization.value),
        "validAfter": ("uint256", authorization.valid_after),
        "validBefore": ("uint256", authorization.valid_before),
        "nonce": ("bytes32", bytes.fromhex(authorization.nonce[2:])),
    }
    return typed_data(domain, "TransferWithAuthorization", fields)
