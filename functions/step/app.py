"""Makes one call of a task, and pays its agent."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.bootstrap import Parts
from pipeline_core.runs.strands import State, key_in

parts = Parts(patience=240)  # it may be holding an answer that was paid for
run_call = parts.run_call
gc.freeze()
gc.enable()


def handler(event: State, _context: object) -> State:
    if "index" not in event:  # every execution starts here, even one with no call to make yet
        return event
    if event.get("batch"):
        return parts.batches.step(event["task_id"], key_in(event), run_call)
    return run_call.through_short_waits(event["task_id"], key_in(event))
