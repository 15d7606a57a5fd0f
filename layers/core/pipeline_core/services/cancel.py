"""Canceling a task: a stored flag, which its strands see before they sign anything."""

from pipeline_core.domain.call import CANCELED
from pipeline_core.domain.task import Task
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.services.read_status import find_task
from pipeline_core.store.tasks import Tasks


@part
class Cancel:
    tasks: Tasks
    clock: Clock

    def __call__(self, task_id: str) -> Task:
        """A task that has not ended always has a strand, and that one announces the end."""
        task = find_task(self.tasks, task_id, self.clock.now())
        if task.account.outcome:
            return task
        return self.tasks.update(task, lambda draft: draft.stop(CANCELED, self.clock.now()))
