"""Finding what a resumed task has bought for a call's very input.

Equal inputs can have different answers, so each result is used once, and by its own item if it can.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.rawjson import Json
from pipeline_core.runs.calls.script_runner import ScriptRunner
from pipeline_core.runs.model.call import Call, Result, reuse_key
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.store.tasks import Tasks

_LARGEST_SORTED = 64 * 1024  # sorting a value's keys takes many times its size in memory


def digest(step_id: str, agent_id: str, fields: Mapping[str, Json]) -> str:
    hashed = hashlib.sha256(rawjson.dump([step_id, agent_id, sorted(fields)]))
    for _, value in sorted(fields.items()):
        hashed.update(rawjson.canonical(value) if len(value) <= _LARGEST_SORTED else value)
        hashed.update(b"\n")
    return hashed.hexdigest()[:32]


def find_reusable(
    task: Task, key: str, result: Result, runner: ScriptRunner, tasks: Tasks
) -> tuple[Task, Result | None]:
    """`result` has the digest of the call's input. Taking another item's result is a write."""
    call, reusable, stem = (
        task.run.calls[key],
        task.plan.reusable,
        reuse_key(result.digest or ""),
    )
    if task.plan.steps[call.step].id in task.plan.redo:
        return task, None
    found = reuse_key(result.digest or "", call.item)
    if found not in reusable:
        for number, other in enumerate(reusable):
            if call.reuses is None and other.startswith(stem):
                item = other.removeprefix(stem).removeprefix("-")
                if not (item and _has_same_input(task, call, int(item), runner)):
                    task = tasks.update(task, partial(Task.reuse, key=key, number=number))
                    call = task.run.calls[key]
        if call.reuses is None:
            _pass_over_for_a_fallback(task, call, runner)
            return task, None
        found = reusable[call.reuses]
    return task, runner.contents.results_of([found]).get(found)


def _pass_over_for_a_fallback(task: Task, call: Call, runner: ScriptRunner) -> None:
    step = task.plan.steps[call.step]
    for number, choice in enumerate(step.choices if task.plan.reusable else []):
        found = None
        with suppress(StepFailure):
            if number > call.choice:
                later = call.model_copy(update={"choice": number, "agent": choice.agent})
                fields = runner.route(task.run, later)[1].known
                found = reuse_key(digest(step.id, choice.agent, fields), call.item)
        if found in task.plan.reusable:
            raise StepFailure("passed_over", "It was not called, as a fallback's answer is reused")


def _has_same_input(task: Task, call: Call, item: int, runner: ScriptRunner) -> bool:
    if item < (task.run.steps[call.step].items or 0):
        with suppress(StepFailure):
            own, its = (
                runner.route(task.run, call.model_copy(update={"item": one}))[1]
                for one in (call.item, item)
            )
            return (own.known, own.downloads) == (its.known, its.downloads)
    return False
