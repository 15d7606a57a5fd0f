"""Running a sandbox so that a signal, whenever it comes, leaves nothing behind."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

_Sandbox = TypeVar("_Sandbox")

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


def host(opening: AbstractContextManager[_Sandbox], work: Callable[[_Sandbox], None]) -> None:
    """Any stop signal raises KeyboardInterrupt, and only `work` is ever cut short by it.

    Start-up and clean-up always run to their end. An exception in the middle of either could fall
    between a child's start and the code that stops it.
    """
    working = stopped = False

    def stop(*_: object) -> None:
        nonlocal working, stopped
        stopped = True
        if working:
            working = False
            raise KeyboardInterrupt

    for name in _STOP_SIGNALS:
        number = getattr(signal, name, None)
        under_nohup = name == "SIGHUP" and number and signal.getsignal(number) is signal.SIG_IGN
        if number and not under_nohup:
            signal.signal(number, stop)
    with opening as sandbox:
        try:
            working = True
            if stopped:
                stop()
            work(sandbox)
        finally:
            working = False
