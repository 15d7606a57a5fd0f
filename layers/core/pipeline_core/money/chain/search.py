"""Finding the log that spent a nonce, on a node that shows few blocks at a time.

The cheap guesses come first: the newest blocks, then those just after the signing. Next the
nonce's state is bisected. Only a node that has pruned that state is read block by block.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from pipeline_core.money.chain.node import Block, Declined, Log
from pipeline_core.money.chain.timeline import TOLERANCE, Timeline
from pipeline_core.money.chain.usdc import Token
from pipeline_core.money.transfer import Transfer

WINDOW = 200  # blocks a query; what Base's own nodes allow
_RECENT_SECONDS = 30
_CLOCK_SLACK = 120  # between our clock and the chain's


@dataclass
class Progress:
    """What a search that ran out of time has still to read."""

    unread: list[range] = field(default_factory=list)


class Search:
    """For a nonce that is spent as of `head`."""

    def __init__(self, token: Token, transfer: Transfer, head: Block) -> None:
        self._token, self._transfer, self._head = token, transfer, head
        self._timeline = Timeline(token.node, head)

    def find(self, progress: Progress) -> Log | None:
        if progress.unread:
            return self._scan(progress)
        transfer, head = self._transfer, self._head
        recent = head.timestamp - transfer.signed_at <= _RECENT_SECONDS
        if recent and (log := self._glance(range(head.number, -1, -1))):
            return log
        signed = self._timeline.before(transfer.signed_at).number
        if log := self._glance(range(signed, head.number + 1)):
            return log
        first = min(signed, self._earliest().number)
        last = self._timeline.before(transfer.valid_before + TOLERANCE).number
        if log := self._bisect(range(first, last + 1)):
            return log
        progress.unread = [r for r in (range(signed, last + 1), range(first, signed)) if r]
        return self._scan(progress)

    def spent_earlier(self) -> bool:
        """After `find` gave nothing. A pruned node gives nothing too, so this wants evidence."""
        earliest = self._earliest()
        if earliest.number and earliest.timestamp >= self._transfer.signed_at - _CLOCK_SLACK:
            return False
        try:
            return self._token.is_spent(self._transfer, earliest.number)
        except Declined:  # other people's transfers show that it still has the logs of that time
            others, _ = self._token.transfers([], range(earliest.number, -1, -1)[:5])
            return bool(others)

    def _earliest(self) -> Block:
        return self._timeline.before(self._transfer.signed_at - _CLOCK_SLACK)

    def _glance(self, blocks: range) -> Log | None:
        with suppress(Declined):
            logs, _ = self._token.spendings(self._transfer, blocks[:WINDOW])
            return logs[0] if logs else None
        return None

    def _bisect(self, blocks: range) -> Log | None:
        while len(blocks) > min(WINDOW, self._token.node.span):
            half = len(blocks) // 2
            try:
                spent = self._token.is_spent(self._transfer, blocks[half - 1])
            except Declined:  # pruned, so only the later half can be told apart
                spent = False
            blocks = blocks[:half] if spent else blocks[half:]
        return self._glance(blocks) if blocks else None

    def _scan(self, progress: Progress) -> Log | None:
        """From both ends in turn: a payment lands soon after its first signature, or its last."""
        while unread := progress.unread:
            blocks, *later = unread
            window = blocks[:WINDOW]
            logs, skipped = self._token.spendings(self._transfer, window)
            if logs:
                return logs[0]
            rest = blocks[len(window) - len(skipped) :]
            progress.unread = [rest[::-1], *later] if rest else later
        return None
