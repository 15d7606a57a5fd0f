"""Running one call: make it, store its result, record that, and hand over to what is next.

It is safe to run twice, even at the same time.
"""

from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.domain.call import Call, Result
from pipeline_core.domain.task import Task
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.runtime.executions import Executions, State
from pipeline_core.services.direct import Directors
from pipeline_core.services.hand_over import hand_over
from pipeline_core.services.make_call import Attempt, MakeCall
from pipeline_core.store.contents import Library
from pipeline_core.store.tasks import Tasks


@dataclass(frozen=True)
class RunCall:
    tasks: Tasks
    library: Library
    directors: Directors
    make_call: MakeCall
    executions: Executions
    clock: Clock

    def __call__(self, task_id: str, key: str) -> State:
        task = log_as(self.tasks.require(task_id))
        if call := task.running(key):  # else it is done already, or not paid for
            director = self.directors.open(task)
            # An earlier attempt may have stored the answer that it paid for, and then died.
            stored = self.library.results.read(task, [key]).get(key) if call.payment else None
            if stored is None:
                attempt = self.make_call(self.tasks.update(task, Task.begin), key, director)
                task, stored = attempt.task, self._store(attempt)
            result = stored
            task = self.tasks.update(
                task, lambda t: t.record(key, result, self.clock.now(), director)
            )
            _report(task.account.calls[key])
        return hand_over(task, self.executions, after=key)

    def _store(self, attempt: Attempt) -> Result:
        """The answer exists only in this process, so no passing fault may make us drop it."""
        fault: Exception | None = None
        for _ in self.library.results.items.attempts():
            try:
                for blob, value in attempt.json:
                    self.library.blobs.put(blob, value)
                return self.library.results.write(attempt.task, attempt.key, attempt.result)
            except (BotoCoreError, ClientError) as error:
                fault = error
        raise RuntimeError("could not store a result") from fault


def _report(call: Call) -> None:
    took_ms = call.duration_ms or 0
    logger.info("Call ended", call=call.key, agent=call.agent, ms=took_ms, failure=call.failure)
    measure(agent=call.agent, StepDuration=took_ms, StepFailures=int(bool(call.failure)))
