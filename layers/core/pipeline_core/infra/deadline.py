"""Putting a deadline on work that has none of its own."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

_T = TypeVar("_T")


def within(deadline: float, work: Callable[[], _T]) -> _T:
    """Raises `TimeoutError` at the deadline. The work is not stopped, so it must be safe late."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(copy_context().run, work).result(max(0, deadline - time.time()))
    finally:
        pool.shutdown(wait=False)
