"""Reading the chain, which has the last word on whether money moved.

Each question is put whole to one node, and then whole to the next: nodes differ in how far they
have got and in what they have pruned, so facts from two of them prove nothing together.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http
from pipeline_core.money.chain.node import CALL_SECONDS, ChainDown, Declined, Endpoint, Node
from pipeline_core.money.chain.search import Progress, Search
from pipeline_core.money.chain.timeline import Timeline
from pipeline_core.money.chain.usdc import CANCELED, Moved, Token
from pipeline_core.money.transfer import Paid, Refused, Settlement, Transfer, Unknown
from pipeline_core.protocol.networks import HASH_PATTERN, Network

__all__ = ["BEHIND_SECONDS", "Arrivals", "Chain", "ChainDown"]

BEHIND_SECONDS = 60  # a node whose latest block is older has stopped following the chain
_READ_SECONDS = 2 * CALL_SECONDS
_SEARCH_SECONDS = 20
_INDEXING_SECONDS = 600  # by when any node has a block's logs

_T = TypeVar("_T")


@dataclass(frozen=True)
class Arrivals:
    transfers: list[Moved]  # oldest first
    since: int  # the period that was really read
    until: int


class Chain:
    """Safe under threads. `rpc_url` is one URL, or several with commas between them."""

    def __init__(self, http: Http, rpc_url: str, network: Network, clock: Clock) -> None:
        self.network, self.clock = network, clock
        self.endpoints = [Endpoint(http, url, clock) for url in rpc_url.replace(",", " ").split()]
        self._preferred = 0  # the last to give an answer
        self._progress = lru_cache(256)(lambda *search: Progress())

    def balance(self, address: str) -> int:
        return self.ask(lambda node: Token(node, self.network).balance(address))

    def charge_verdict(self, charge: Transfer, *, seconds: float = _SEARCH_SECONDS) -> Settlement:
        """A caller can sign one nonce twice, so their transfer must also be for the full price."""
        verdict = self.verdict(charge, theirs=True, seconds=seconds)
        if isinstance(verdict, Paid) and verdict.amount < charge.amount:
            return Refused("nonce spent on a smaller transfer")
        return verdict

    def verdict(
        self, transfer: Transfer, *, theirs: bool = False, seconds: float = _SEARCH_SECONDS
    ) -> Settlement:
        """Paid and Refused are final. Unknown has a cause, unless the nonce is simply unused.

        A search that outlasts `seconds` raises ChainDown, and the next one carries on from there.
        """
        if transfer.network != self.network.id:  # where its nonce is unused whatever has happened
            return Unknown(f"it is on {transfer.network}, and the stack is now on another network")
        return self._decide(lambda token: self._verdict(token, transfer, theirs), seconds)

    def verdict_in(self, transaction: str, transfer: Transfer) -> Settlement:
        return self._decide(lambda token: token.verdict_in(transaction, transfer), _READ_SECONDS)

    def transfers_to(self, payees: list[str], since: int, *, seconds: float) -> Arrivals:
        """Read back from now towards `since`, for as long as time and the node's history last."""

        def read(node: Node) -> Arrivals:
            head = node.head()
            first = Timeline(node, head).before(since)
            # It stops early enough to ask how far it got.
            token = Token(
                Node(node.endpoint, (self.clock.now() + 9 * node.deadline) / 10), self.network
            )
            blocks = unread = range(head.number, first.number - 1, -1)
            found: list[Moved] = []
            try:
                while unread:
                    transfers, unread = token.transfers(payees, unread)
                    found[:0] = transfers
            except ChainDown:
                if unread == blocks or (reached := node.block(unread[0] + 1)) is None:
                    raise
                first = reached
            return Arrivals(found, first.timestamp, head.timestamp)

        return self.ask(read, seconds)

    def arrivals(
        self, payees: list[str], first: int | None, since: int, seconds: float
    ) -> tuple[list[Moved], range]:
        """From block `first`, or else from the time `since`. Also gives the blocks that it read."""

        def read(node: Node) -> tuple[list[Moved], range]:
            token, head, found = Token(node, self.network), node.head(), list[Moved]()
            start = Timeline(node, head).before(since).number if first is None else first
            unread, stop = range(start, head.number + 1), (self.clock.now() + node.deadline) / 2
            while unread and self.clock.now() < stop:
                transfers, rest = token.transfers(payees, unread)
                found += token.with_nonces(transfers, unread[: len(unread) - len(rest)])
                unread = rest
            return found, range(start, unread.start if unread else max(start, head.number + 1))

        return self.ask(read, seconds)

    def ask(self, question: Callable[[Node], _T], seconds: float = _READ_SECONDS) -> _T:
        """The first answer that any node gives."""
        return next(self._answers(question, seconds))

    def _decide(self, judge: Callable[[Token], Settlement], seconds: float) -> Settlement:
        """One node's doubt is a reason to ask the next."""
        for verdict in self._answers(lambda node: judge(Token(node, self.network)), seconds):
            if not (isinstance(verdict, Unknown) and verdict.cause):
                break
        return verdict

    def _answers(self, question: Callable[[Node], _T], seconds: float) -> Iterator[_T]:
        """Each working node's answer in turn. Raises if there is none."""
        deadline, count, start = self.clock.now() + seconds, len(self.endpoints), self._preferred
        failures = []
        for turn in range(count):
            index, now = (start + turn) % count, self.clock.now()
            share = (deadline - now) / (count - turn)
            try:
                answer = question(Node(self.endpoints[index], now + share))
            except ChainDown as down:
                failures.append(f"node {index + 1}: {down}" if count > 1 else str(down))
            else:
                self._preferred = index
                yield answer
        if len(failures) == count:
            raise ChainDown("; ".join(failures) or "RpcUrl names no node")

    def _verdict(self, token: Token, transfer: Transfer, theirs: bool) -> Settlement:
        if re.fullmatch(HASH_PATTERN, claimed := transfer.transaction or ""):
            with suppress(Declined):
                if not isinstance(verdict := token.verdict_in(claimed, transfer), Unknown):
                    return verdict
        # Both facts come from one block, or a payment could land between the two reads.
        head = token.node.head()
        if not token.is_spent(transfer, head.number):
            if head.timestamp >= transfer.valid_before:
                return Refused("expired")
            behind = self.clock.now() - head.timestamp > BEHIND_SECONDS
            return Unknown("the node is behind" if behind else "")
        indexed = head.timestamp >= transfer.valid_before + _INDEXING_SECONDS
        # Blocks that were read before the node must have had their logs are read again after.
        key = transfer.payer, transfer.nonce, transfer.signed_at, transfer.valid_before, indexed
        search = Search(token, transfer, head)
        if log := search.find(self._progress(token.node.endpoint.url, *key)):
            if log.topics[0] == CANCELED:
                return Refused("canceled")
            return token.verdict_in(log.transaction, transfer)
        if theirs and indexed and search.spent_earlier():
            return Refused("nonce spent earlier")
        return Unknown("the nonce is spent, but the node does not show where")
