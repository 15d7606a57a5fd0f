"""The one retry policy: pauses that double up to a cap, until the tries or the time run out.

for _ in Backoff(first=0.25, longest=4).attempts(clock, deadline):
    if answer := ask():
        return answer
raise GaveUp
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from pipeline_core.infra.clock import Clock


class Backoff(NamedTuple):
    first: float
    longest: float
    tries: float = math.inf
    jitter: bool = False  # for contention, where rivals must not come back together

    def attempts(self, clock: Clock, deadline: float = math.inf) -> "Attempts":
        return Attempts(self, clock, deadline)


@dataclass(eq=False, repr=False)
class Attempts:
    """Yields 1, 2, 3… with a pause between them. There is always a first attempt."""

    policy: Backoff
    clock: Clock
    deadline: float
    retry_after: float = 0  # set this during an attempt to lengthen the pause that follows it

    def __iter__(self) -> Iterator[int]:
        step = self.policy.first
        for number in count(1):
            self.retry_after = 0
            yield number
            pause = max(random.uniform(0, step) if self.policy.jitter else step, self.retry_after)
            if number >= self.policy.tries or self.clock.now() + pause >= self.deadline:
                return
            self.clock.sleep(pause)
            step = min(step * 2, self.policy.longest)
