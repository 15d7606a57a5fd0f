"""Reading what format 1 stored: a straight line of steps, with their outputs in the task's item.

An account becomes format 2 when it is next written. A task's item is never rewritten, so it goes
on supplying the plan, and the results of the steps that had ended by then.
"""

import json
from typing import Any

from pipeline_core.infra.items import Item
from pipeline_core.language.plan import Choice, Plan, in_a_line
from pipeline_core.runs.model.account import Account, Progress, Stop
from pipeline_core.runs.model.call import Call, Result, call_key
from pipeline_core.runs.model.task import Task


def torn(account_item: Item, task_item: Item | None) -> bool:
    """Format 1 changed both items together, and two reads can fall either side of that."""
    if account_item["format"] > 1 or task_item is None:
        return False
    return bool(task_item["revision"] != account_item["task_revision"])


def account(item: Item) -> Account:
    old = json.loads(item["document"])
    entries = old.pop("steps")
    new = Account.model_validate(
        old
        | {
            "budget": sum(entry["budget"] for entry in entries),
            "steps": [Progress(agent=entry["agent"]) for entry in entries],
            "webhook": None if old["webhook"] == "owed" else old["webhook"],
            "ceilings": [entry["budget"] for entry in entries],  # its plan has no other source
        }
    )
    for index, entry in enumerate(entries):
        if not (entry["failure"] or new.charge.status == "paid"):
            break
        if _add_call(new, index, entry).status != "completed":
            break
    return new


def _add_call(new: Account, index: int, entry: dict[str, Any]) -> Call:
    kept = {name: entry[name] for name in ("agent", "payment", "duration_ms")}
    call = Call.model_validate({"step": index, "sent": bool(entry["payment"]), **kept})
    if entry["duration_ms"] is not None:
        call.end(entry["failure"])
    progress = new.steps[index]
    progress.status, new.calls[call.key] = call.status, call
    new.begun = new.begun or call.sent or call.status != "running"
    if call.failure:
        progress.failure, progress.cause = call.failure, call.key
        new.stop = Stop(code=call.failure, step=index)
    return call


def add_plan(task: Task, item: Item) -> None:
    old, new = json.loads(item["document"]), task.account
    begun = old.pop("steps")
    ceilings = (new.model_extra or {})["ceilings"]
    choices = [Choice(agent=s.agent, ceiling=c) for s, c in zip(new.steps, ceilings, strict=True)]
    steps = [step.model_dump() for step in in_a_line(choices)]
    task.kept = Plan.model_validate_json(json.dumps(old | {"steps": steps, "can_sleep": False}))
    for index, step in enumerate(begun):
        key = call_key(index)
        if step["status"] != "running":
            result = {"output": step["output"], "error": step["error"]}
            task.results[key] = Result.model_validate_json(json.dumps(result))
        if task.item["format"] == 1 and (call := new.calls.get(key)):
            new.begun = True
            call.attempts = step["attempt_deadlines"] or None
            call.output_size = step["output"] and step["output"]["size"]
