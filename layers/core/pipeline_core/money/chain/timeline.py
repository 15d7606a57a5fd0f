"""Finding a block by its time, whatever the block time is or was."""

from pipeline_core.money.chain.node import Block, Node

TOLERANCE = 3  # seconds
_FIRST_STEP = 100  # blocks back, to measure the pace


class Timeline:
    def __init__(self, node: Node, head: Block) -> None:
        self._node = node
        self._seen = [head]
        self._pruned = -1  # the newest block known to be gone

    def before(self, moment: int) -> Block:
        """A block from before `moment`: the last one, or one within the tolerance.

        If the node lacks those, this is the first that it has after them.
        """
        guesses = 0
        while True:
            early = max((b for b in self._seen if b.timestamp < moment), key=_number, default=None)
            late = min((b for b in self._seen if b.timestamp >= moment), key=_number, default=None)
            if early and (late is None or early.timestamp >= moment - TOLERANCE):
                return early
            assert late
            floor = max(early.number if early else -1, self._pruned)
            if late.number - floor <= 1:
                return early if early and early.number == floor else late
            guesses += 1
            number = self._estimate(moment - TOLERANCE / 2)
            # Halving now and then bounds the work when the pace is too uneven to estimate.
            if floor >= 0 and (guesses % 4 == 0 or not floor < number < late.number):
                number = (floor + late.number) // 2
            number = min(max(number, floor + 1), late.number - 1)
            if block := self._node.block(number):
                self._seen.append(block)
            else:
                self._pruned = number

    def _estimate(self, moment: float) -> int:
        """Extend the pace between the two known blocks that are nearest in time."""
        near, *others = sorted(self._seen, key=lambda b: (abs(b.timestamp - moment), b.number))
        other = next((b for b in others if b.timestamp != near.timestamp), None)
        if other is None:
            return near.number - _FIRST_STEP * len(self._seen)
        pace = (other.number - near.number) / (other.timestamp - near.timestamp)
        return round(near.number + (moment - near.timestamp) * pace)


def _number(block: Block) -> int:
    return block.number
