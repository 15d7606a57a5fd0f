"""A node with a long history and a real node's limits, on a clock that only its calls move."""

import json
from bisect import bisect_left
from dataclasses import dataclass, field

import httpx
from eth_utils import keccak

from pipeline_core.infra.http import Reply
from pipeline_core.money.transfer import Transfer
from pipeline_core.protocol.networks import BASE

NOW, HEAD = 1_800_000_000, 60_000_000
PAYER, PAYEE, NONCE, HASH = "0x" + "11" * 20, "0x" + "22" * 20, "0x" + "33" * 32, "0x" + "44" * 32
USED = "0x" + keccak(text="AuthorizationUsed(address,bytes32)").hex()
TRANSFER = "0x" + keccak(text="Transfer(address,address,uint256)").hex()


def word(value):
    return "0x" + (value[2:] if isinstance(value, str) else f"{value:x}").rjust(64, "0")


def log(topics, data):
    topics = [word(topic) for topic in topics]
    return {"address": BASE.usdc, "topics": topics, "data": data, "transactionHash": HASH}


LOGS = [log([USED, PAYER, NONCE], "0x"), log([TRANSFER, PAYER, PAYEE], word(100))]
PACES = {  # blocks before the head → seconds before it
    "200ms": lambda back: back / 5,
    "2s": lambda back: back * 2,
    "changing": lambda back: back / 5 if back < 9000 else 1800 + (back - 9000) * 2,
}


def signed(ago, valid=3600, **more):
    times = {"signed_at": NOW - ago, "valid_before": NOW - ago + valid}
    return Transfer(
        network="eip155:8453", payer=PAYER, payee=PAYEE, amount=100, nonce=NONCE, **times, **more
    )


@dataclass
class FakeNode:
    paid_ago: int | None = None
    pace: str = "200ms"
    limit: int = 200
    state: int = HEAD + 1  # how many blocks of each it keeps
    logs: int = HEAD + 1
    headers: int = HEAD + 1
    behind: int = 0  # seconds
    per_second: int = 1000
    busy: bool = False  # other people's transfers are in every block
    spoil: object = None  # (method, result) → result
    calls: list = field(default_factory=list)

    def time_of(self, number):
        return int(NOW - PACES[self.pace](HEAD - number))

    def at(self, ago):
        return bisect_left(range(HEAD), NOW - ago, key=self.time_of)

    def reply(self, request, now):
        self.calls.append(now)
        if sum(int(at) == int(now) for at in self.calls[-50:]) > self.per_second:
            return 429, {"error": {"code": -32016, "message": "over rate limit"}}
        method = request["method"]
        try:
            result = getattr(self, method)(*request["params"])
        except LookupError as refusal:
            return 400, {"error": {"code": -32600, "message": str(refusal)}}
        return 200, {"result": self.spoil(method, result) if self.spoil else result}

    def paid_within(self, first, last):
        return self.paid_ago is not None and first <= self.at(self.paid_ago) <= last

    def number(self, tag):
        return self.at(self.behind) if tag == "latest" else int(tag, 16)

    def eth_chainId(self):  # noqa: N802
        return hex(BASE.chain_id)

    def eth_getBlockByNumber(self, tag, _):  # noqa: N802
        if (number := self.number(tag)) <= HEAD - self.headers:
            return None
        return {"number": hex(number), "timestamp": hex(self.time_of(number))}

    def eth_call(self, _, tag):
        if self.number(tag) <= HEAD - self.state:
            raise LookupError("missing trie node")
        return word(int(self.paid_within(0, self.number(tag))))

    def eth_getLogs(self, query):  # noqa: N802
        first, last = int(query["fromBlock"], 16), int(query["toBlock"], 16)
        if last - first >= self.limit:
            raise LookupError("upgrade your plan for a wider range")
        first, kinds = max(first, HEAD - self.logs + 1), query["topics"][0]  # pruned in silence
        if self.busy and first <= last and query["topics"] == [[TRANSFER], [], []]:
            return [log([TRANSFER, PAYEE, PAYER], word(1))]
        return [e for e in LOGS if e["topics"][0] in kinds and self.paid_within(first, last)]

    def eth_getTransactionReceipt(self, transaction):  # noqa: N802
        known = transaction == HASH and self.paid_within(HEAD - self.logs, self.number("latest"))
        return {"transactionHash": HASH, "logs": LOGS} if known else None


@dataclass
class FakeHttp:
    clock: object
    nodes: dict

    def send(self, method, url, *, body, **_):
        self.clock.sleep(0.05)
        status, answer = self.nodes[url].reply(json.loads(body), self.clock.now())
        return Reply(status, httpx.Headers(), json.dumps(answer).encode())
