"""Giving play USDC to an address, in a sandbox that another process runs."""

from contextlib import suppress

import httpx
from botocore.exceptions import BotoCoreError, ClientError
from eth_account import Account

from distill_pipeline.connection import LOOPBACK
from distill_pipeline.sandbox.emulator import Emulator, SandboxError
from distill_pipeline.sandbox.market.chain import CHAIN_ID, TRANSACTION_GAS
from distill_pipeline.sandbox.market.usdc import USDC, minting
from distill_pipeline.sandbox.stack import Stack


def fund(api_url: str, address: str, base_units: int) -> None:
    """The API's port is the emulator's too, and the stack there knows where its chain is."""
    origin = str(_on_this_machine(api_url).copy_with(raw_path=b"/")).rstrip("/")
    mint = {"chainId": CHAIN_ID, "to": USDC, "data": minting(address.lower(), base_units)}
    # Gas is free, so a new account can send it, and no two senders race for a nonce.
    signed = Account.create().sign_transaction(
        {**mint, "nonce": 0, "gas": TRANSACTION_GAS, "gasPrice": 0}
    )
    call = {"method": "eth_sendRawTransaction", "params": [signed.raw_transaction.to_0x_hex()]}
    try:
        node = _on_this_machine(Stack(Emulator(origin)).environment("SweepFunction")["RPC_URL"])
        answer = httpx.post(node, json={"jsonrpc": "2.0", "id": 1, **call}, trust_env=False).json()
    except (BotoCoreError, ClientError, httpx.HTTPError, KeyError, ValueError):
        raise SandboxError(
            f"No sandbox answers at {origin}. Start one with `pipeline sandbox`."
        ) from None
    if "error" in answer:
        raise SandboxError(f"The sandbox's chain refused: {answer['error']['message']}.")


def _on_this_machine(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text.strip())
        if url.scheme == "http" and url.host in LOOPBACK:
            return url
    raise SandboxError("Only a sandbox has play USDC, and its URL starts with http://127.0.0.1.")
