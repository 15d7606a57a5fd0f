"""Serves the MCP tools. It takes payments as invoke does, and can't sign with the wallet."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.api.gateway import Answer, Api, read_body
from pipeline_core.api.mcp import post_mcp
from pipeline_core.bootstrap import Parts

calls = Parts(patience=3).tool_calls
api = Api()
handler = api.handle
gc.freeze()
gc.enable()


@api.post("/mcp")
def mcp() -> Answer:
    event = api.current_event
    return post_mcp(lambda: read_body(event), event.headers, calls)
