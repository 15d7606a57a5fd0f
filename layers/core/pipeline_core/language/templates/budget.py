"""Work is counted, not timed, so the same values pass or fail alike on a quote and in a task.

A unit is about the time of one step through an expression, or 64 bytes of memory. Whatever can be
large is paid for before it is made.
"""

from collections.abc import Callable
from typing import TypeVar

from pipeline_core.language.templates.failures import OverBudget
from pipeline_core.protocol import limits

UNITS = 800_000

T = TypeVar("T")


class Budget:
    def __init__(self) -> None:
        self.left = UNITS

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise OverBudget("takes more work than templates are allowed. Select less data.")

    def copy_items(self, count: int) -> None:
        self.spend(count // 8)

    def read_text(self, length: int) -> None:
        self.spend(length // 64)

    def make_text(self, length: int) -> None:
        check_size(length)
        self.spend(length // 32)

    def read_json(self, data: bytes, *, passes: int = 1) -> None:
        """Values cost more than bytes. Punctuation in strings counts too, to keep this quick."""
        self.read_text(len(data) * passes)
        containers = data.count(b"[") + data.count(b"{")
        self.spend((data.count(b",") + 2 * data.count(b'":') + 4 * containers) * passes // 6)


def check_size(size: int) -> None:
    if size > limits.AGENT_BODY_BYTES:
        limit = limits.describe(limits.AGENT_BODY_BYTES)
        raise OverBudget(f"gives a result larger than the limit of {limit}.")


def in_one_chunk(work: Callable[[], T]) -> T:
    """Keeps a unit equally cheap at every depth of recursion.

    CPython holds frames in 16 KiB chunks, and frees a chunk as soon as it is empty. A loop that
    sits at a chunk's edge maps and unmaps memory on every call, which is over ten times slower, and
    an expression's nesting decides where its loops sit.
    """
    return work()


# A frame of 256 KiB gets a chunk of 512, whose other half holds the deepest recursion allowed.
in_one_chunk.__code__ = in_one_chunk.__code__.replace(co_stacksize=2**15)
