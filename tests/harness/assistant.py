"""A world's /mcp, as an assistant's client reaches it."""

import json
import secrets
from types import SimpleNamespace

from pipeline_core.api.mcp.server import post_mcp
from pipeline_core.protocol import rawjson, wire
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.publication import parse_publication
from pipeline_core.protocol.signing import sign_transfer
from tests.harness.workflows import flow, step
from tests.harness.world import CALLER

ONE_CALL = flow(step("a", input={"n": "{{ payload.n }}"}), payload={"n": 1})
AUTHOR = "0x" + "a7" * 20


class Assistant:
    """Tasks run while a request waits, unless `stalled` is set."""

    def __init__(self, world):
        self.world, self.stalled = world, False
        sleep = world.clock.sleep

        def sleep_while_tasks_run(seconds):
            sleep(seconds)
            if not self.stalled:
                self.stalled = True
                world.work()
                self.stalled = False

        world.clock.sleep = sleep_while_tasks_run

    def publish(self, name="echo", **changes):
        file = {
            "description": "Says n back.",
            "workflow": ONE_CALL["workflow"],
            "inputs": {"properties": {"n": {"type": "number"}}, "required": ["n"]},
            "markup": 5000,
            "author": AUTHOR,
        }
        publication = parse_publication(name, 0, rawjson.dump(file | changes))
        self.world.parts.publications.publish(publication)

    def post(self, message, **headers):
        body = message if isinstance(message, bytes) else rawjson.dump(message)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        answer = post_mcp(lambda: body, named, self.world.parts.tool_calls)
        parsed = json.loads(answer.body or "null")
        return SimpleNamespace(status=answer.status_code, text=answer.body, json=parsed)

    def ask(self, method, params=None, **headers):
        return self.post({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}, **headers)

    def call(self, name, arguments, payment=None):
        params = {"name": name, "arguments": arguments, "_meta": {"x402/payment": payment}}
        return Result(self.ask("tools/call", params).json["result"])

    def sign(self, name, arguments):
        unpaid = self.call(name, arguments)
        assert unpaid.terms, unpaid.texts
        [offer] = unpaid.terms["accepts"]
        authorization = wire.Authorization(
            payer=CALLER.address,
            payee=offer["payTo"],
            value=offer["amount"],
            valid_after=0,
            valid_before=int(self.world.clock.now()) + 300,
            nonce="0x" + secrets.token_hex(32),
        )
        signed = sign_transfer(CALLER, BASE, authorization).model_dump(by_alias=True)
        return {"x402Version": 2, "accepted": offer, "payload": signed}

    def buy(self, name, arguments):
        return self.call(name, arguments, self.sign(name, arguments))


class Result:
    def __init__(self, raw):
        self.raw, self.failed = raw, raw["isError"]
        self.texts = [block["text"] for block in raw["content"]]
        self.terms = raw.get("structuredContent")
        self.receipt = raw.get("_meta", {}).get("x402/payment-response")

    @property
    def json(self):
        return json.loads(self.texts[0])
