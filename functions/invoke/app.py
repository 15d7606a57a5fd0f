"""Takes a caller's payment and starts their task. It can't sign with the wallet."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.api.gateway import PREFIX, Answer, Api, read_body
from pipeline_core.bootstrap import Parts

post_invoke = Parts(patience=3).post_invoke
api = Api()
handler = api.handle
gc.freeze()
gc.enable()


@api.post(f"{PREFIX}/invoke")
def invoke() -> Answer:
    return post_invoke(read_body(api.current_event), api.current_event.headers)
