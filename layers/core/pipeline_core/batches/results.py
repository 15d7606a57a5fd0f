"""A batch's rows as its caller reads them, in input order and while it runs."""

import json
from typing import Any

from pipeline_core.batches.rows import row_id
from pipeline_core.batches.source import Source, counts_of
from pipeline_core.protocol import answers, limits, rawjson
from pipeline_core.protocol.errors import Rejection
from pipeline_core.protocol.rawjson import Json
from pipeline_core.runs.model.run import RowCounts
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.status import privacy
from pipeline_core.runs.status.report import error_of, render_status

_OF_A_STATUS = {"final_output", "error", "error_code", "failed_calls"}
_PAGE_BYTES = limits.INLINE_RESPONSE_BYTES - 100_000


def read_rows(
    source: Source, batch: Task, indexes: range, *, with_steps: bool = False
) -> list[Json]:
    """As many of them as fit in one answer, and at least the first."""
    batch_id, counts, store = batch.id, counts_of(batch), source.store
    originals = [i if (same := source.row(i).same_as) is None else same for i in indexes]
    done = {i: old for i in originals if batch.run.begun and (old := source.done_by(i))}
    ids = {i: done.get(i) or row_id(batch_id, i) for i in originals}
    asked = [ids[i] for i in ids if i < counts.cursor or i in done]
    tasks = {task.id: task for task in source.tasks.load_all(asked) if task.kept}
    store.results.read_all(tasks.values())
    page: list[Json] = []
    room = _PAGE_BYTES
    for index, original in zip(indexes, originals, strict=True):
        row: dict[str, Any] = {"index": index, "output": None, "error": None, "cost": 0}
        if task := tasks.get(ids[original]):
            fields = _OF_A_STATUS | ({"steps"} if with_steps else set())
            row |= _outcome(task, render_status(store.open(task), fields))
            bought_here = task.hold.source == batch_id and index == original
            row |= {"cost": task.hold.kept} if bought_here else {"reused": True}
        else:
            row |= _without_a_task(source, counts, original, done=original in done)
        if _size(text := rawjson.dump(answers.Row.model_construct(**row).wire())) > _PAGE_BYTES:
            place = f"GET /entrypoints/pipeline/status/{ids[original]}"
            row |= {
                "output": None,
                "steps": [],
                "error": f"It is too large to show. {place} has it",
            }
            text = rawjson.dump(answers.Row.model_construct(**row).wire())
        if (room := room - _size(text)) < 0 and page:
            break
        page.append(text)
    return page


def _outcome(task: Task, status: Json) -> dict[str, Any]:
    shown: dict[str, Any] = dict(status.fields)
    output = shown.pop("final_output")
    if task.run.outcome == "completed":
        return shown | {"status": "completed", "output": output} | _gap(task)
    return shown | {"status": "failed" if task.run.outcome else "running"}


def _gap(task: Task) -> dict[str, Any]:
    """Without this, a seller that was down would read as one that had found nothing."""
    if (call := task.run.unanswered) is None or call.failure is None:
        return {}
    private, result = task.run.private, task.results.get(call.key)
    name = privacy.step_names(task.plan.steps, private=private)[call.step]
    cause = privacy.plain_error(call.failure) if private else error_of(call.failure, result)
    return {
        "error": f"A call of {name} failed. A resume tries it again: {cause}",
        "error_code": call.failure,
    }


def _without_a_task(source: Source, counts: RowCounts, index: int, *, done: bool) -> dict[str, Any]:
    row = source.row(index)
    if row.error:
        return {"status": "failed", "error": row.error, "error_code": row.error_code}
    if index in counts.running:
        return {"status": "running"}
    if index >= counts.cursor and not done:
        return {"status": "not_run"}
    try:
        source.script_for(index)
    except Rejection as refusal:  # which is what its turn found
        return {"status": "failed", "error": str(refusal), "error_code": refusal.code}
    return {"status": "failed", "error": "Its result has expired", "error_code": "expired"}


def _size(row: Json) -> int:
    """As Lambda counts it, once escaped."""
    return len(json.dumps(row.decode()))
