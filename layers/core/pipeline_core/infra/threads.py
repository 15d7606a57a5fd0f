"""Work on other threads, whose log lines keep the keys of the thread that asked for it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

_A = TypeVar("_A")
_T = TypeVar("_T")


def within(seconds: float, work: Callable[[], _T]) -> _T:
    """Raises `TimeoutError` when time is up. The work is not stopped, so it must be safe late."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(copy_context().run, work).result(max(0, seconds))
    finally:
        pool.shutdown(wait=False)


def side_by_side(work: Callable[[_A], _T], subjects: Sequence[_A], threads: int = 10) -> list[_T]:
    if len(subjects) < 2:
        return [*map(work, subjects)]
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(copy_context().run, work, subject) for subject in subjects]
    return [future.result() for future in futures]
