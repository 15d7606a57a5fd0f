"""Running one call: make it, store its result, record that, and hand over to what is next.

It is safe to run twice, even at the same time.
"""

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.domain.call import Call, Result, job_key
from pipeline_core.domain.task import Task
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.planning.registry import Registry
from pipeline_core.runtime.executions import Executions, State, poll_state
from pipeline_core.services.direct import Director, Directors
from pipeline_core.services.hand_over import hand_over
from pipeline_core.services.make_call import Attempt, MakeCall
from pipeline_core.services.poll_job import PollJob
from pipeline_core.store.contents import Library
from pipeline_core.store.tasks import Tasks


@part
class RunCall:
    tasks: Tasks
    library: Library
    directors: Directors
    make_call: MakeCall
    poll_job: PollJob
    executions: Executions
    clock: Clock

    def __call__(self, task_id: str, key: str) -> State:
        task = log_as(self.tasks.require(task_id))
        if task.running(key):  # else it is done already, or not paid for
            director = self.directors.open(task)
            task, result = self._result(task, key, director)
            if isinstance(result, Result):
                now = self.clock.now()
                task = self.tasks.update(task, lambda t: t.record(key, result, now, director))
                _report(task.account.calls[key], director.offered)
            if call := task.running(key):  # its agent is still at work
                return poll_state(task, call.strand, _pause(result))
        return hand_over(task, self.executions, after=key)

    def _result(self, task: Task, key: str, director: Director) -> tuple[Task, Result | float]:
        """An earlier attempt may have stored the answer that it paid for, and then died."""
        call = task.account.calls[key]
        stored = self.library.results.read(task, [key, job_key(key)] if call.sent else [])
        accepted = stored.get(job_key(key))
        if result := stored.get(key) or (None if call.polled else accepted):
            return task, result
        if accepted and accepted.job:
            attempt = self.poll_job(task, key, accepted, accepted.job, director)
            if not isinstance(attempt, Attempt):
                return task, attempt
        else:
            task = task if task.account.begun else self.tasks.update(task, Task.begin)
            attempt = self.make_call(task, key, director)
            if attempt.call.polled and attempt.result.failure:  # a rival's payment was accepted
                return attempt.task, 0
        return attempt.task, self._store(attempt)

    def _store(self, attempt: Attempt) -> Result:
        """The answer exists only in this process, so no passing fault may make us drop it."""
        key = job_key(attempt.key) if attempt.result.job else attempt.key
        fault: Exception | None = None
        for _ in self.library.results.items.attempts():
            try:
                for blob, value in attempt.json:
                    self.library.blobs.put(blob, value)
                return self.library.results.write(attempt.task, key, attempt.result)
            except (BotoCoreError, ClientError) as error:
                fault = error
        raise RuntimeError("could not store a result") from fault


def _pause(result: Result | float) -> float:
    if isinstance(result, Result):
        return result.job.pause if result.job else 0
    return result


def _report(call: Call, deployed: Registry) -> None:
    if call.status == "running" or call.reused:
        return
    took_ms = call.duration_ms or 0
    logger.info("Call ended", call=call.key, agent=call.agent, ms=took_ms, failure=call.failure)
    # Each metric is paid for by the month, and there is no end to strangers.
    known = call.agent in deployed and deployed[call.agent].trusted
    measure(
        agent=call.agent if known else "(others)",
        StepDuration=took_ms,
        StepFailures=int(bool(call.failure)),
    )
