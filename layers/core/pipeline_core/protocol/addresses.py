"""Ethereum's hash, and the addresses that are made with it."""

import sha3  # type: ignore[import-not-found, import-untyped, unused-ignore]


def address_of(public_key_der: bytes) -> str:
    return checksummed("0x" + keccak(public_key_der[-64:])[-20:].hex())  # it ends with x and y


def checksummed(address: str) -> str:
    """EIP-55. Wallets refuse an address whose mixed case is wrong."""
    digits = address[2:].lower()
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(d.upper() if m >= "8" else d for d, m in zip(digits, marks, strict=False))


def keccak(data: bytes) -> bytes:
    return bytes(sha3.keccak_256(data).digest())
