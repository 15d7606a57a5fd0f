"""Keeps a unit of work equally cheap at every depth of recursion.

CPython holds frames in 16 KiB chunks, and frees a chunk as soon as it is empty. A loop that sits at
a chunk's edge maps and unmaps memory on every call, which is over ten times slower, and an
expression's nesting decides where its loops sit.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def in_one_chunk(work: Callable[[], T]) -> T:
    return work()


# A frame of 256 KiB gets a chunk of 512, whose other half holds the deepest recursion allowed.
in_one_chunk.__code__ = in_one_chunk.__code__.replace(co_stacksize=2**15)
