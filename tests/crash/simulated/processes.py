"""Processes that take turns. The same seed gives the same order, however busy the machine is."""

import random
import threading
from dataclasses import dataclass, field

from tests.harness.clock import FakeClock

_MOST_TURNS = 20_000


@dataclass(eq=False)
class Process:
    wakes_at: float
    baton: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    attempt: object = None  # the invocation that it is running


class Processes(FakeClock):
    """Time passes only when every process is asleep."""

    def __init__(self, seed):
        super().__init__()
        self._dice = random.Random(seed)
        self._alive, self._errors, self._turns = [], [], 0
        self.current = self._outside = Process(self.time)

    @property
    def busy(self):
        """Whether any process is alive besides the one that asks."""
        return len(self._alive) > 1

    def spawn(self, work):
        process = Process(self.time)

        def live():
            process.baton.acquire()
            try:
                work()
            except BaseException as error:  # noqa: BLE001 - `run` raises it
                self._errors.append(error)
            self._alive.remove(process)
            self._pass_on()

        self._alive.append(process)
        threading.Thread(target=live, daemon=True).start()

    def run(self):
        """Until every process has ended."""
        self._pass_on()
        self._outside.baton.acquire()
        if self._errors:
            raise self._errors[0]
        assert not self._alive, "the processes never came to rest"

    def sleep(self, seconds):
        """Even a sleep of no length lets another process go first."""
        if (process := self.current) is not self._outside:
            process.wakes_at = self.time + seconds
            self._pass_on()
            process.baton.acquire()

    def _pass_on(self):
        self._turns += 1
        self.current = self._outside
        if self._alive and self._turns < _MOST_TURNS:
            self.time = max(self.time, min(process.wakes_at for process in self._alive))
            self.current = self._dice.choice([p for p in self._alive if p.wakes_at <= self.time])
        self.current.baton.release()
