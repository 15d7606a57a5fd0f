"""The official MCP server over standard I/O, in front of a relay."""

import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from distill_pipeline.mcp.relay import Relay, failure
from pipeline_core import __version__
from pipeline_core.protocol import rawjson

_AS_WRITTEN = "distill-pipeline/as-written"
_DEEPEST = 250  # more than the library reads, so that the deployment can name its own limit


def serve(relay: Relay) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or it would wait for one more line of input
    anyio.run(_serve, relay)


async def _serve(relay: Relay) -> None:
    server: Server[Any] = Server("pipeline", __version__, await relay.instructions())

    @server.list_tools()  # type: ignore[no-untyped-call, untyped-decorator]
    async def list_tools() -> list[types.Tool]:
        return [types.Tool.model_validate(tool) for tool in await relay.tools()]

    async def call_tool(request: types.CallToolRequest) -> types.ServerResult:
        given = request.params.arguments or {_AS_WRITTEN: "{}"}
        if _AS_WRITTEN in given:
            result = await relay.call(request.params.name, given[_AS_WRITTEN])
        else:  # the library is more lenient, and has made null of what it couldn't keep
            result = failure("The arguments are not valid JSON, which has no NaN or Infinity.")
        return types.ServerResult(types.CallToolResult.model_validate(result))

    # The decorator for this would list the tools to check each call, which the deployment does.
    server.request_handlers[types.CallToolRequest] = call_tool
    protocol = anyio.wrap_file(os.fdopen(os.dup(1), "w", encoding="utf-8"))
    os.dup2(2, 1)  # whatever else is printed goes to standard error
    async with stdio_server(_lines(), protocol) as (incoming, outgoing):  # type: ignore[arg-type]
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _lines() -> AsyncIterator[str]:
    while line := await anyio.to_thread.run_sync(sys.stdin.buffer.readline):
        if line.strip():
            yield _with_arguments_as_text(line)


def _with_arguments_as_text(line: bytes) -> str:
    """The library would round their numbers. It is left to report a line that is not JSON."""
    with suppress(rawjson.InvalidJson):
        message = rawjson.parse(line, nesting=_DEEPEST)
        arguments = rawjson.find(message, ["params", "arguments"])
        if arguments and rawjson.text_of(message.fields.get("method")) == "tools/call":
            params = {**message.fields["params"].fields}
            params["arguments"] = rawjson.dump({_AS_WRITTEN: arguments.decode()})
            return rawjson.dump({**message.fields, "params": params}).decode()
    return line.decode(errors="backslashreplace")
