"""Answers polls."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from urllib.parse import unquote

from pipeline_core.api.gateway import PREFIX, Answer, Api
from pipeline_core.api.status import Wishes, answer_status
from pipeline_core.bootstrap import Parts

statuses = Parts().statuses
api = Api()
handler = api.handle
gc.freeze()
gc.enable()


@api.get(f"{PREFIX}/status/<task_id>")
def status(task_id: str) -> Answer:
    wishes = Wishes.read(api.current_event.headers, api.current_event.query_string_parameters)
    return answer_status(statuses.find(unquote(task_id)), wishes, statuses)
