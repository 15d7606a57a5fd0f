"""Passing tool calls on to a deployment's /mcp, and paying for those that ask."""

import base64
import json
from contextlib import suppress
from typing import Any

import anyio
import httpx
from socksio import SOCKSError

from distill_pipeline.connection import base_url, open_http
from distill_pipeline.errors import PipelineError, Rejected, Unavailable
from distill_pipeline.purse import Purse
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.networks import usdc
from pipeline_core.protocol.rawjson import Json

Result = dict[str, Any]

_PAUSES = (0.5, 1, 2)  # before each further attempt
_INTERNAL_ERROR = -32603
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}


class Relay:
    """For use in one event loop, which is all that keeps calls made at once in order."""

    def __init__(self, url: str, key: str | bytes, max_price: int, budget: int) -> None:
        self._url = base_url(url.strip().rstrip("/").removesuffix("/mcp")).join("../mcp")
        self._http = open_http(self._url)
        self._purse = Purse(key, max_price, budget)
        self._caps = f"up to {usdc(max_price)} USDC for a task and {usdc(budget)} USDC in all"
        self._unanswered: dict[tuple[str, bytes], Json] = {}  # payments, by the call that they buy

    async def instructions(self) -> str:
        greeting = await self._ask("initialize", {"protocolVersion": "2025-11-25"})
        ours = f"Paid tools are paid for you, from the person's wallet: {self._caps}."
        return f"{greeting.get('instructions', '')} {ours}"

    async def tools(self) -> list[dict[str, Any]]:
        pages = [await self._ask("tools/list", {})]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(await self._ask("tools/list", {"cursor": cursor}))
        return [tool for page in pages for tool in page["tools"]]

    async def call(self, name: str, arguments: str) -> Result:
        """`arguments` is JSON text."""
        try:
            return await self._call(name, rawjson.parse(arguments.encode()))
        except rawjson.InvalidJson as error:
            return failure(f"The arguments object {error}.")
        except PipelineError as error:
            return failure(f"{error}{self._hint(error)}")

    async def _call(self, name: str, arguments: Json) -> Result:
        params, call = {"name": name, "arguments": arguments}, (name, rawjson.canonical(arguments))
        if call not in self._unanswered:
            unpaid = await self._ask("tools/call", params)
            if (terms := _terms_in(unpaid)) is None:
                return unpaid
            if call not in self._unanswered:  # its twin may have signed while we were asking
                _, header = self._purse.pay(base64.b64encode(rawjson.dump(terms)).decode())
                self._unanswered[call] = Json(base64.b64decode(header))
        payment, answered = self._unanswered[call], False
        try:
            result = await self._ask("tools/call", params | {"_meta": {"x402/payment": payment}})
            answered = True
        except Rejected:
            answered = True
            raise
        except Unavailable as error:
            raise Unavailable(
                f"{error} The payment was sent, and may have been charged. Call this tool again "
                "with the very same arguments: that sends the same payment, and can't pay twice."
            ) from None
        finally:
            # A call that the assistant gave up on is unanswered too, and it will try again.
            if not answered:
                self._unanswered[call] = payment
            elif self._unanswered.get(call) == payment:
                del self._unanswered[call]
        if refused := _terms_in(result):
            return failure(f"{refused.get('error')} Nothing was charged.")
        return result

    def _hint(self, error: PipelineError) -> str:
        if getattr(error, "price", None) is None:
            return ""
        return (
            f" The person allows {self._caps}. Ask for less, such as a lower max_items, or ask "
            "them to raise --max-price or --budget."
        )

    async def _ask(self, method: str, params: dict[str, Any]) -> Result:
        """The same bytes each time, which is safe with a payment in them."""
        body = rawjson.dump({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        for pause in _PAUSES:
            with suppress(Unavailable):
                return await anyio.to_thread.run_sync(self._post, body, abandon_on_cancel=True)
            await anyio.sleep(pause)
        return await anyio.to_thread.run_sync(self._post, body, abandon_on_cancel=True)

    def _post(self, body: bytes) -> Result:
        """Raises `Rejected` if the deployment has made up its mind, and otherwise `Unavailable`."""
        try:
            response = self._http.post(self._url, content=body, headers=_HEADERS)
        except (httpx.RequestError, SOCKSError) as error:
            cause = f"No answer came from {self._url.host} ({type(error).__name__})."
            raise Unavailable(cause) from None
        match _parsed(response.content):
            case {"result": {"isError": True, "content": [{"text": str(text)}]} as result}:
                match _parsed(text):
                    case {"retry_after": _, "error": str(cause)}:
                        raise Unavailable(cause)
                return dict(result)
            case {"result": dict(result)}:
                return result
            case {"error": {"code": int(code), "message": str(message)}}:
                if code == _INTERNAL_ERROR:
                    raise Unavailable(message)
                raise Rejected(message, str(code))
        hint = "" if response.status_code == 429 or response.is_server_error else " Check the URL."
        raise Unavailable(f"HTTP {response.status_code} came back, which is no MCP answer.{hint}")


def _parsed(text: bytes | str) -> object:
    with suppress(ValueError):
        return json.loads(text)
    return None


def _terms_in(result: Result) -> dict[str, Any] | None:
    match result:
        case {"isError": True, "structuredContent": {"accepts": _} as terms}:
            return dict(terms)
    return None


def failure(message: str) -> Result:
    return {"content": [{"type": "text", "text": message}], "isError": True}
