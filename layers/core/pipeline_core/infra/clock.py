"""Time, as something that is passed in, so that tests can skip it instead of sleeping."""

import time


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
