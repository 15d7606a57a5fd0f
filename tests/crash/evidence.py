"""What really happened, read from the chain's logs and the raw tables without the core's help."""

import json
import zlib
from base64 import b64decode
from collections import defaultdict
from dataclasses import dataclass
from hashlib import sha256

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

    @classmethod
    def of(cls, entry):
        payer, payee = entry["payer"].lower(), entry["payee"].lower()
        return cls(payer, payee, entry["amount"], entry["nonce"], entry["transaction"])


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


def accounts_by_payer(ledger):
    accounts = defaultdict(list)
    for item in ledger:
        if item["pk"]["S"].startswith("task#"):
            account = account_in(item)
            accounts[account["charge"]["payer"].lower()].append(account)
    return accounts


def transfers(account):
    payments = (call.get("payment") for call in account["calls"].values())
    debts = account.get("refund"), account.get("payout")
    return [entry for entry in (account["charge"], *payments, *debts) if entry]


def webhook_fates(ledger, tasks_table):
    """By task. A fate is kept beside the plan, and moves to the account when that is erased."""
    accounts = (account for group in accounts_by_payer(ledger).values() for account in group)
    fates = {account["task_id"]: account.get("webhook") for account in accounts}
    return fates | {row["pk"]["S"]: row["webhook"]["S"] for row in tasks_table if "webhook" in row}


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


def account_in(item):
    """From boto3 or off the wire, where a compressed one is base64."""
    [(kind, document)] = item["document"].items()
    if kind == "B":
        document = zlib.decompress(b64decode(document) if isinstance(document, str) else document)
    account = json.loads(document)
    for key, call in account.get("calls", {}).items():
        nonce = sha256(f"pipeline/{account['task_id']}/{key}".encode()).hexdigest()
        call.get("payment", {}).setdefault("nonce", f"0x{nonce}")
    return account


def contract(status):
    """A status without the payment fields, which alone may advance after the end."""

    def unpaid(entry):
        inner = {key: list(map(unpaid, entry[key])) for key in ("steps", "calls") if key in entry}
        return entry | inner | {"payment": None}

    return unpaid(status)
