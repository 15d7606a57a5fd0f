"""Serves the MCP tools. It takes payments as invoke does, and can't sign with the wallet."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.api.gateway import Answer, Request, Router, read_body
from pipeline_core.api.mcp.server import post_mcp
from pipeline_core.bootstrap import Parts

calls = Parts(patience=3).tool_calls
gc.freeze()
gc.enable()


def mcp(request: Request) -> Answer:
    return post_mcp(lambda: read_body(request), request.headers, calls)


handler = Router({"POST /mcp": mcp})
