"""What really happened, read from the chain's logs and the queues without the core's help."""

import json
from collections import defaultdict
from dataclasses import dataclass

import httpx
from eth_utils import keccak

from distill_pipeline.sandbox.market.node import MAX_LOG_BLOCKS

_USED = "0x" + keccak(text="AuthorizationUsed(address,bytes32)").hex()
_TRANSFER = "0x" + keccak(text="Transfer(address,address,uint256)").hex()


@dataclass(frozen=True)
class Movement:
    payer: str
    payee: str
    amount: int
    nonce: str
    transaction: str


def movements(rpc_url):
    """Every transfer by authorization, oldest first. That leaves out only the mints."""

    def rpc(method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx.post(rpc_url, json=request, timeout=60, trust_env=False).json()["result"]

    logs = []
    for first in range(0, int(rpc("eth_blockNumber"), 16) + 1, MAX_LOG_BLOCKS):
        last = first + MAX_LOG_BLOCKS - 1
        logs += rpc("eth_getLogs", {"fromBlock": hex(first), "toBlock": hex(last)})
    nonces = {log["transactionHash"]: log["topics"][2] for log in logs if log["topics"][0] == _USED}
    return [
        Movement(
            payer="0x" + log["topics"][1][-40:],
            payee="0x" + log["topics"][2][-40:],
            amount=int(log["data"], 16),
            nonce=nonces[log["transactionHash"]],
            transaction=log["transactionHash"],
        )
        for log in logs
        if log["topics"][0] == _TRANSFER and log["transactionHash"] in nonces
    ]


def webhooks_by_task(inbox):
    webhooks = defaultdict(list)
    for delivery in inbox.deliveries:
        webhooks[delivery.headers["x-distill-task-id"]].append(json.loads(delivery.body))
    return webhooks


def dead_letters(sqs, queue_url):
    """The ids of the tasks in the queue. Reading hides them, so a stage is audited only once."""
    task_ids = set()
    reading = {"QueueUrl": queue_url, "MaxNumberOfMessages": 10, "VisibilityTimeout": 3600}
    while messages := sqs.receive_message(**reading).get("Messages"):
        task_ids |= {json.loads(message["Body"])["task_id"] for message in messages}
    return task_ids


def contract(status):
    """A status without its payments and its resume, which alone may advance after the end."""

    def unpaid(entry):
        inner = {key: list(map(unpaid, entry[key])) for key in ("steps", "calls") if key in entry}
        return entry | inner | {"payment": None}

    return unpaid(status) | {"resumed_by": None, "spent": None}
