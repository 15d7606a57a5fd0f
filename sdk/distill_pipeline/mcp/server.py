"""The official MCP server over standard I/O, in front of a relay."""

import sys
from collections.abc import AsyncIterator
from contextlib import redirect_stdout, suppress
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from distill_pipeline.mcp.relay import Relay
from pipeline_core import __version__
from pipeline_core.protocol import rawjson

_AS_WRITTEN = "json"
_DEEPEST = 250  # more than the library reads, so that the deployment can name its own limit


def serve(relay: Relay) -> None:
    anyio.run(_serve, relay)


async def _serve(relay: Relay) -> None:
    server: Server[Any] = Server("pipeline", __version__, await relay.instructions())

    @server.list_tools()  # type: ignore[no-untyped-call, untyped-decorator]
    async def list_tools() -> list[types.Tool]:
        return [types.Tool.model_validate(tool) for tool in await relay.tools()]

    async def call_tool(request: types.CallToolRequest) -> types.ServerResult:
        arguments = (request.params.arguments or {}).get(_AS_WRITTEN, "{}")
        result = await relay.call(request.params.name, arguments)
        return types.ServerResult(types.CallToolResult.model_validate(result))

    # The decorator for this would list the tools to check each call, which the deployment does.
    server.request_handlers[types.CallToolRequest] = call_tool
    async with stdio_server(_lines()) as (incoming, outgoing):  # type: ignore[arg-type]
        with redirect_stdout(sys.stderr):  # the protocol has the real one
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
