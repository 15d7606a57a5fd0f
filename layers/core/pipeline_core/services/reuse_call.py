"""Finding what a resumed task has bought for a call's very input.

Equal inputs can have different answers, so each result is used once, and by its own item if it can.
"""

from contextlib import suppress
from functools import partial

from pipeline_core.domain.call import Call, Result, reuse_key
from pipeline_core.domain.task import Task
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.services.direct import Director
from pipeline_core.store.tasks import Tasks


def find_reusable(
    task: Task, key: str, result: Result, director: Director, tasks: Tasks
) -> tuple[Task, Result | None]:
    """`result` has the digest of the call's input. Taking another item's result is a write."""
    call, reusable, stem = (
        task.account.calls[key],
        task.plan.reusable,
        reuse_key(result.digest or ""),
    )
    found = reuse_key(result.digest or "", call.item)
    if found not in reusable:
        for number, other in enumerate(reusable):
            if call.reuses is None and other.startswith(stem):
                item = other.removeprefix(stem).removeprefix("-")
                if not (item and _has_same_input(task, call, int(item), director)):
                    task = tasks.update(task, partial(Task.reuse, key=key, number=number))
                    call = task.account.calls[key]
        if call.reuses is None:
            return task, None
        found = reusable[call.reuses]
    return task, director.contents.results_of([found]).get(found)


def _has_same_input(task: Task, call: Call, item: int, director: Director) -> bool:
    if item < (task.account.steps[call.step].items or 0):
        with suppress(StepFailure):
            own, its = (
                director.route(task.account, call.model_copy(update={"item": one}))[1]
                for one in (call.item, item)
            )
            return (own.known, own.downloads) == (its.known, its.downloads)
    return False
