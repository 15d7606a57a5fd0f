"""A clock that moves only when someone sleeps on it."""

from pipeline_core.infra.clock import Clock


class FakeClock(Clock):
    def __init__(self, now=1_800_000_000):
        self.time = now

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds
