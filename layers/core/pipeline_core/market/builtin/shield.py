"""Shield's second signature, which binds a payment to one request body."""

import base64
import json
import secrets

from pipeline_core.protocol.addresses import keccak
from pipeline_core.protocol.networks import Network
from pipeline_core.protocol.signing import Signer, typed_data

_VALID_SECONDS = 300


def shield_headers(
    wallet: Signer, network: Network, resource_url: str, amount: int, body: bytes, now: float
) -> dict[str, str]:
    """`resource_url` is the one in Shield's 402, which behind its proxy is not the one we call."""
    resource_hash = keccak(f"{resource_url}|POST|0x{keccak(body).hex()}".encode())
    numbers = {
        "amount": amount,
        "nonce": secrets.randbits(128),  # Shield refuses a repeat, so each attempt has its own
        "deadline": int(now) + _VALID_SECONDS,
    }
    domain = {
        "name": "Shield_x402_Middleware",
        "version": "2.0",
        "chainId": network.chain_id,
        "verifyingContract": "0x" + "00" * 20,
    }
    fields = {
        **{name: ("uint256", number) for name, number in numbers.items()},
        "payerAddress": ("address", wallet.address),
        "resourceHash": ("bytes32", resource_hash),
    }
    signature = wallet.sign(typed_data(domain, "PaymentAuthorization", fields))
    header = {
        **{name: str(number) for name, number in numbers.items()},
        "payerAddress": wallet.address,
        "resourceHash": "0x" + resource_hash.hex(),
        "signature": "0x" + signature.hex(),
    }
    return {"X-Shield-Authorization": base64.b64encode(json.dumps(header).encode()).decode()}
