"""An ERC-1271 wallet on the sandbox's chain, in the shape of an eth-account account."""

from functools import cache
from types import SimpleNamespace

import httpx
import rlp
import vyper
from eth_abi import encode
from eth_account import Account
from eth_utils import keccak, to_checksum_address

# Like real wallets, it wraps its owner's signature, and reverts on one that it can't unwrap.
_SOURCE = """
#pragma evm-version shanghai
owner: address

@deploy
def __init__():
    self.owner = msg.sender

@external
@view
def isValidSignature(digest: bytes32, signature: Bytes[96]) -> bytes4:
    v: uint8 = 0
    r: uint256 = 0
    s: uint256 = 0
    v, r, s = abi_decode(signature, (uint8, uint256, uint256))
    if ecrecover(digest, v, r, s) == self.owner:
        return 0x1626ba7e
    return 0xffffffff
"""


@cache
def _bytecode():
    return vyper.compile_code(_SOURCE, output_formats=["bytecode"])["bytecode"]


class SmartWallet:
    def __init__(self, market):
        self.owner = Account.create()
        creation = {"chainId": 8453, "nonce": 0, "gas": 500_000, "gasPrice": 0, "data": _bytecode()}
        raw = self.owner.sign_transaction(creation).raw_transaction.to_0x_hex()
        request = {"id": 1, "method": "eth_sendRawTransaction", "params": [raw]}
        assert "result" in httpx.post(market.rpc_url, json=request, trust_env=False).json()
        creator = bytes.fromhex(self.owner.address[2:])
        self.address = to_checksum_address(keccak(rlp.encode([creator, 0]))[-20:])

    def sign(self, message):
        return _wrap(self.owner.sign_message(message))

    def sign_typed_data(self, *args, **kwargs):
        return SimpleNamespace(signature=_wrap(self.owner.sign_typed_data(*args, **kwargs)))


def _wrap(signed):
    return encode(["uint8", "uint256", "uint256"], [signed.v, signed.r, signed.s])
