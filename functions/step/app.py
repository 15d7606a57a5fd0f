"""Makes one call of a task, and pays its agent."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.bootstrap import Parts
from pipeline_core.runs.strands import State, key_in

run_call = Parts(patience=240).run_call  # it may be holding an answer that was paid for
gc.freeze()
gc.enable()


def handler(event: State, _context: object) -> State:
    if "index" not in event:  # every execution starts here, even one with no call to make yet
        return event
    return run_call.through_short_waits(event["task_id"], key_in(event))
