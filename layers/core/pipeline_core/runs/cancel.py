"""Canceling a task: a stored flag, which its strands see before they sign anything."""

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.runs.model.call import CANCELED, LAST_STRAND
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.status.reader import find_task
from pipeline_core.runs.store.tasks import Tasks
from pipeline_core.runs.strands import Executions, start_strands


@part
class Cancel:
    tasks: Tasks
    executions: Executions
    clock: Clock

    def __call__(self, task_id: str) -> Task:
        """The task's own strands announce its end, unless they are all asleep."""
        task = find_task(self.tasks, task_id, self.clock.now())
        if task.run.outcome:
            return task
        task = self.tasks.update(task, lambda draft: draft.stop(CANCELED, self.clock.now()))
        if task.run.outcome and any(call.wakes_at for call in task.run.calls.values()):
            start_strands(task, self.executions, [LAST_STRAND])
        return task
