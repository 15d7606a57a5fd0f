"""One JSON-RPC node: its answers checked, its throttling waited out, and its range limit learnt."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
)
from pydantic_core import from_json

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http, HttpFailure
from pipeline_core.infra.retry import Backoff
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import one_line
from pipeline_core.protocol.networks import ADDRESS_PATTERN, HASH_PATTERN

CALL_SECONDS = 4
_READS = Backoff(first=0.35, longest=0.7, tries=3)  # public nodes limit requests by the second
_SPANS = (10_000, 2_000, 200, 50, 10, 5, 1)  # limits that nodes put on eth_getLogs, in blocks
_SPAN_SECONDS = 600  # a refusal may have had another cause, so what it taught is forgotten
# Throttling inside a 200, or a server behind the node's balancer that lacks the newest block.
_PASSING = re.compile(
    r"rate.?limit|too many requests|request limit|per second|capacity|timed? ?out|try again"
    r"|(header|block) not found|unknown block|beyond current head",
    re.IGNORECASE,
)

_T = TypeVar("_T")
Topics = list[list[str]]  # the values allowed in each position; an empty list allows any


class ChainDown(Exception):
    """The node gave no usable answer. That proves nothing about any payment."""


class Declined(ChainDown):
    """The node works, but not for this query: too wide, pruned, or reverted."""


def _quantity(value: object) -> int:
    if not (isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,16}", value)):
        raise ValueError("not a quantity")
    return int(value, 16)


_Quantity = Annotated[int, BeforeValidator(_quantity)]
_Lower = AfterValidator(str.lower)
_Word = Annotated[str, StringConstraints(pattern=HASH_PATTERN), _Lower]
_Data = Annotated[str, StringConstraints(pattern=r"^0x([0-9a-fA-F]{2})*$"), _Lower]


class Block(BaseModel, defer_build=True):
    number: _Quantity
    timestamp: _Quantity


class Log(BaseModel, defer_build=True):
    address: Annotated[str, StringConstraints(pattern=ADDRESS_PATTERN), _Lower]
    topics: list[_Word]
    data: _Data
    transaction: _Word = Field(alias="transactionHash")
    index: _Quantity = Field(0, alias="logIndex")
    removed: bool = False  # by a reorganisation

    def matches(self, address: str, topics: Topics) -> bool:
        return (
            self.address == address.lower()
            and len(self.topics) >= len(topics)
            and all(
                not any_of or t in any_of for t, any_of in zip(self.topics, topics, strict=False)
            )
        )


class Receipt(BaseModel, defer_build=True):
    transaction: _Word = Field(alias="transactionHash")
    logs: list[Log]


_LAZY = ConfigDict(defer_build=True)  # most cold starts ask one kind of question, or none
_QUANTITY = TypeAdapter[int](_Quantity, config=_LAZY)
_DATA = TypeAdapter[str](_Data, config=_LAZY)
_LOGS = TypeAdapter(list[Log], config=_LAZY)
_HEAD = TypeAdapter(Block)
_BLOCK = TypeAdapter[Block | None](Block | None, config=_LAZY)
_RECEIPT = TypeAdapter[Receipt | None](Receipt | None, config=_LAZY)


@dataclass
class Endpoint:
    """What outlasts one question. Threads may race to replace `learnt`; either value will do."""

    http: Http
    url: str
    clock: Clock
    learnt: tuple[int, float] = (_SPANS[0], 0)  # a range limit, and until when to trust it

    def __repr__(self) -> str:
        return "Endpoint()"  # the URL may hold a key


@dataclass(frozen=True)
class Node:
    """An endpoint, for as long as one question may take."""

    endpoint: Endpoint
    deadline: float

    @property
    def span(self) -> int:
        """The most blocks that eth_getLogs may cover, as far as we know."""
        span, until = self.endpoint.learnt
        return span if self.endpoint.clock.now() < until else _SPANS[0]

    def chain_id(self) -> int:
        return self._ask(_QUANTITY, "eth_chainId")

    def head(self) -> Block:
        return self._ask(_HEAD, "eth_getBlockByNumber", "latest", False)

    def block(self, number: int) -> Block | None:
        """None if the node has pruned it."""
        try:
            block = self._ask(_BLOCK, "eth_getBlockByNumber", hex(number), False)
        except Declined:
            return None
        if block and block.number != number:
            raise ChainDown("eth_getBlockByNumber gave another block")
        return block

    def call(self, contract: str, data: str, block: int | None = None) -> str:
        tag = "latest" if block is None else hex(block)
        return self._ask(_DATA, "eth_call", {"to": contract, "data": data}, tag)

    def receipt(self, transaction: str) -> Receipt | None:
        receipt = self._ask(_RECEIPT, "eth_getTransactionReceipt", transaction)
        if receipt and receipt.transaction != transaction.lower():
            raise ChainDown("eth_getTransactionReceipt gave another transaction")
        return receipt

    def logs(self, contract: str, topics: Topics, blocks: range) -> tuple[list[Log], range]:
        """Search as many of `blocks` as one query may, from their start, and return the rest."""
        wanted = span = min(self.span, len(blocks))
        while True:
            first, last = sorted((blocks[0], blocks[span - 1]))
            query = {"address": contract, "topics": topics}
            query |= {"fromBlock": hex(first), "toBlock": hex(last)}
            try:
                logs = self._ask(_LOGS, "eth_getLogs", query)
                break
            except Declined:  # every provider words its limit differently, so just try less
                if span == 1:
                    raise
                span = next(narrower for narrower in _SPANS if narrower < span)
        if span < wanted:
            self.endpoint.learnt = span, self.endpoint.clock.now() + _SPAN_SECONDS
        if not all(log.matches(contract, topics) for log in logs):
            raise ChainDown("eth_getLogs gave logs that were not asked for")
        return [log for log in logs if not log.removed], blocks[span:]

    def _ask(self, shape: TypeAdapter[_T], method: str, *params: Any) -> _T:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        deadline = min(self.deadline, self.endpoint.clock.now() + CALL_SECONDS)
        problem = "out of time"
        attempts = _READS.attempts(self.endpoint.clock, deadline)
        for _ in attempts:  # a read is safe to repeat
            if self.endpoint.clock.now() >= deadline:
                break
            try:
                reply = self.endpoint.http.send(
                    "POST", self.endpoint.url, deadline=deadline, body=body, max_bytes=8 * limits.MB
                )
                attempts.retry_after = reply.retry_after
                problem = "a malformed answer" if reply.ok else f"HTTP {reply.status}"
                match from_json(reply.body):
                    case {"error": {"message": str(message)}}:
                        problem = self._without_keys(message)
                        busy = reply.status == 429 or _PASSING.search(message)
                        if not busy and reply.status not in (401, 502, 503, 504):
                            raise Declined(f"{method} failed: {problem}")
                    case {"result": result} as answer if reply.ok and not answer.get("error"):
                        return shape.validate_python(result)
            except HttpFailure as failure:
                problem = str(failure)
            except ValueError:
                pass  # `problem` says it already
        raise ChainDown(f"{method} failed: {problem}")

    def _without_keys(self, message: str) -> str:
        """A node may quote the key in its URL back at us."""
        for part in re.findall(r"[\w-]{12,}", self.endpoint.url):
            message = message.replace(part, "…")
        return one_line(message, 120)
