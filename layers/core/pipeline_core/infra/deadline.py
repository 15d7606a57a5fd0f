"""Putting a deadline on work that has none of its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

_T = TypeVar("_T")


def within(seconds: float, work: Callable[[], _T]) -> _T:
    """Raises `TimeoutError` when time is up. The work is not stopped, so it must be safe late."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(copy_context().run, work).result(max(0, seconds))
    finally:
        pool.shutdown(wait=False)
