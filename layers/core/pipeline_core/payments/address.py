"""The wallet's address, for functions that may know it but not sign with it."""

from functools import cache

import sha3  # type: ignore[import-not-found, import-untyped, unused-ignore]

from pipeline_core.infra import aws
from pipeline_core.infra.settings import Settings


@cache
def wallet_address(settings: Settings) -> str:
    if settings.wallet_address:
        return checksummed(settings.wallet_address)
    return address_of(aws.kms().get_public_key(KeyId=settings.wallet_key_id)["PublicKey"])


def address_of(public_key_der: bytes) -> str:
    return checksummed("0x" + keccak(public_key_der[-64:])[-20:].hex())  # it ends with x and y


def payee_address(settings: Settings) -> str:
    return checksummed(settings.pay_to) if settings.pay_to else wallet_address(settings)


def checksummed(address: str) -> str:
    """EIP-55. Wallets refuse an address whose mixed case is wrong."""
    digits = address[2:].lower()
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(d.upper() if m >= "8" else d for d, m in zip(digits, marks, strict=False))


def keccak(data: bytes) -> bytes:
    return bytes(sha3.keccak_256(data).digest())
