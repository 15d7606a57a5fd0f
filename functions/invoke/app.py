"""Takes a caller's payment and starts their task, or cancels it. It can't sign with the wallet."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from urllib.parse import unquote

from pipeline_core.api.gateway import PREFIX, Answer, Api, read_body
from pipeline_core.api.published import post_published
from pipeline_core.api.status import Wishes, answer_status
from pipeline_core.bootstrap import Parts

parts = Parts(patience=3)
post_invoke = parts.post_invoke
api = Api()
handler = api.handle
gc.freeze()
gc.enable()


@api.post(f"{PREFIX}/invoke")
def invoke() -> Answer:
    event = api.current_event
    return post_invoke(read_body(event), event.headers, event.query_string_parameters)


@api.post("/entrypoints/<name>/invoke")
def published(name: str) -> Answer:
    event = api.current_event
    query = event.query_string_parameters
    return post_published(unquote(name), read_body(event), event.headers, query, post_invoke)


@api.post(f"{PREFIX}/cancel/<task_id>")
def cancel(task_id: str) -> Answer:
    wishes = Wishes.read(api.current_event.headers, api.current_event.query_string_parameters)
    return answer_status(parts.cancel(unquote(task_id)), wishes, parts.statuses)
