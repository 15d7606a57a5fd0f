"""Answers polls."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.api.gateway import PREFIX, Answer, Request, Router
from pipeline_core.api.status import StatusOptions, answer_status
from pipeline_core.bootstrap import Parts

statuses = Parts().statuses
gc.freeze()
gc.enable()


def status(request: Request, task_id: str) -> Answer:
    options = StatusOptions.read(request.headers, request.query_string_parameters)
    return answer_status(statuses.find(task_id), options, statuses)


handler = Router({f"GET {PREFIX}/status/{{task_id}}": status})
