"""What ended tasks have bought, for a later task to reuse."""

from collections.abc import Iterable

from pipeline_core.protocol.errors import NOT_ACCEPTED
from pipeline_core.runs.model.call import Result, job_key, reuse_key
from pipeline_core.runs.store.contents import Contents


def bought_by(line: Iterable[Contents], *, debug: bool) -> dict[str, Result]:
    """By `reuse_key`, from tasks that each resumed the one before."""
    merged: dict[str, Result | None] = {}
    for old in line:
        merged |= old.results_of(old.task.plan.reusable)  # it may have ended before using them
        merged |= _bought(old)
    usable = {key: result for key, result in merged.items() if result and result.digest}
    return {key: as_reused(result, debug=debug) for key, result in usable.items()}


def as_reused(result: Result, *, debug: bool) -> Result:
    free = {"reused": True, "sent": False, "transaction": None, "duration_ms": 0}
    return result.model_copy(update=free | ({} if debug else {"input": None}))


def _bought(old: Contents) -> dict[str, Result | None]:
    """Its calls' answers, and the jobs that it paid for and never saw end.

    None marks what an earlier task bought and this one has used up: a job that then failed, an
    answer that it rejected, or a result that it moved to another item.
    """
    calls, reusable = old.task.run.calls, old.task.plan.reusable
    bought: dict[str, Result | None] = {
        reusable[call.reuses]: None for call in calls.values() if call.reuses is not None
    }
    rows = [key for key, call in calls.items() if call.has_result]
    found = old.results_of([*rows, *(job_key(key) for key in calls if calls[key].polled)])
    for key, call in calls.items():
        result, job = found.get(key), found.get(job_key(key))
        if result and result.shown:
            rejected = result.failure == NOT_ACCEPTED
            bought[reuse_key(result.digest or "", call.item)] = None if rejected else result
        elif job:
            outlasted = call.failure == "agent_timeout" and not job.reused
            unended = job if call.cut_short or outlasted else None
            bought[reuse_key(job.digest or "", call.item)] = unended
    return bought
