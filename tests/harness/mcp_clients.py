"""The official MCP client, over HTTP with the x402 SDK's wallet or over standard I/O."""

import asyncio
import json
import os

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from x402 import x402Client
from x402.mcp.client import x402MCPSession
from x402.mechanisms.evm.exact import ExactEvmScheme
from x402.mechanisms.evm.signers import EthAccountSigner

from tests.harness.caller import ENDED


def over_http(caller, converse):
    """What `converse(session)` returns. The session pays from the caller's wallet."""
    wallet = x402Client().register("eip155:8453", ExactEvmScheme(EthAccountSigner(caller.account)))
    transport = streamable_http_client(f"{caller.sandbox.api_url}/mcp")
    return asyncio.run(_talk(transport, lambda mcp: converse(x402MCPSession(mcp, wallet))))


def over_stdio(command, environment, converse):
    source = {name: os.environ.get(name, "") for name in ("PYTHONPATH", "PIPELINE_STATE_DIR")}
    server = StdioServerParameters(command=command[0], args=command[1:], env=environment | source)
    with open(os.devnull, "w") as log:  # noqa: PTH123
        return asyncio.run(_talk(stdio_client(server, log), converse))


async def _talk(transport, converse):
    async with asyncio.timeout(180), transport as streams, ClientSession(*streams[:2]) as mcp:
        await mcp.initialize()
        return await converse(mcp)


def read(result):
    return json.loads(result.content[0].text)


async def ended(mcp, result):
    """On a busy machine a task may outlast the wait."""
    while (task := read(result))["status"] not in ENDED:
        result = await mcp.call_tool("status", {"task_id": task["task_id"]})
    return task
