"""Running one call: make it, store its result, record that, and hand over to what is next.

It is safe to run twice, even at the same time.
"""

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.domain.advance import CANCELED_JOB_SECONDS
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
            attempt = self._attempt(task, key, director)
            task, result = attempt.task, attempt.result
            if attempt.wait is None:
                now = self.clock.now()
                task = self.tasks.update(task, lambda t: t.record(key, result, now, director))
                _report(task.account.calls[key], director.offered)
            wait = result.job.pause if result.job else attempt.wait or 0
            if call := (task := self._sleep(task, attempt, wait)).running(key):
                return poll_state(task, call.strand, wait)
        return hand_over(task, self.executions, after=key)

    def _attempt(self, task: Task, key: str, director: Director) -> Attempt:
        """An earlier attempt may have stored the answer that it paid for, and then died."""
        call = task.account.calls[key]
        begun = call.sent or call.polled
        stored = self.library.results.read(task, [key, job_key(key)] if begun else [])
        accepted = stored.get(job_key(key))
        if result := stored.get(key) or (None if call.polled else accepted):
            return Attempt(task, key, result)
        if accepted and accepted.job:
            attempt = self.poll_job(task, key, accepted, accepted.job, director)
        else:
            task = task if task.account.begun else self.tasks.update(task, Task.begin)
            attempt = self.make_call(task, key, director)
            if attempt.call.polled and attempt.result.failure:  # a rival's payment was accepted
                attempt.wait = 0
        if attempt.wait is None:
            attempt.result = self._store(attempt)
        return attempt

    def _sleep(self, task: Task, attempt: Attempt, wait: float) -> Task:
        """A job's short sleeps go unrecorded, which saves a write for each poll."""
        call, now = task.running(attempt.key), self.clock.now()
        if not call or (call.polled and wait <= CANCELED_JOB_SECONDS and not task.account.stop):
            return task
        deadline, sent = attempt.purchase.deadline if attempt.purchase else 0, attempt.result.sent
        return self.tasks.update(task, lambda t: t.sleep(call.key, now + wait, now, deadline, sent))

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
