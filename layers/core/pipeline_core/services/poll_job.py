"""One look at a job that an agent accepted with a 202."""

from pipeline_core.domain.call import STOPPED, Job, Result
from pipeline_core.domain.task import Task
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.planning.replies import decode
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.sellers import jobs
from pipeline_core.sellers.courier import Courier
from pipeline_core.services.direct import Director
from pipeline_core.services.make_call import Attempt


@part
class PollJob:
    courier: Courier
    clock: Clock

    def __call__(
        self, task: Task, key: str, accepted: Result, job: Job, director: Director
    ) -> Attempt:
        attempt = Attempt(task, key, accepted.model_copy(update={"job": None}))
        agent_id = attempt.call.agent
        agent = director.outline.agents[agent_id]
        try:
            reply = jobs.poll(self.courier, agent, job, self.clock.now())
            if isinstance(reply, jobs.Pending):
                if task.account.stop and not reply.answered:
                    raise StepFailure(STOPPED, "The task stopped")
                attempt.wait = reply.seconds
                return attempt
            output = decode(agent_id, agent, reply.body, reply.headers.get("content-type", ""))
            attempt.result.output = attempt.keep(output)
        except StepFailure as failure:
            attempt.fail(failure)
        attempt.result.duration_ms += round((self.clock.now() - job.began) * 1000)
        return attempt
