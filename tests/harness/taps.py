"""The sandbox's proxies without their sockets, and the built-in agents without their servers."""

import httpx
from werkzeug import Response

from distill_pipeline.sandbox.market.stand_ins import STAND_INS
from distill_pipeline.sandbox.market.stand_ins.redaction import sanitized
from pipeline_core.infra.http import HttpFailure, Reply, TimedOut
from tests.harness.proxy import Scripted, Seen


class Tap(Scripted):
    """In front of one of the world's hosts. With nobody there, it answers 200."""

    def __init__(self, world, name):
        super().__init__()
        host = f"{name}.example"
        self.clock, self.party = world.clock, world.internet.get(host)
        world.internet[host] = self

    def __call__(self, url, headers, body):
        def forward(without=None):
            if self.party is None:
                return Response("ok")
            kept = {name: value for name, value in headers.items() if name.lower() != without}
            answer = self.party(url, kept, body)
            return Response(answer.body, answer.status, dict(answer.headers))

        named = {name.lower(): value for name, value in headers.items()}
        path = httpx.URL(url).raw_path.decode()
        self.seen.append(Seen("POST" if body else "GET", path, named, body, self.clock.now()))
        answer = self.behave(self.seen[-1], forward)
        return Reply(answer.status_code, httpx.Headers(list(answer.headers)), answer.data)


def timing_out(seen, forward):
    raise TimedOut("timed out")


def breaking(seen, forward):
    raise HttpFailure("the connection broke")


def stand_in(world, name):
    """A built-in agent that does the sandbox's work behind the world's paywall, and its tap."""
    kind = next(kind for kind in STAND_INS if kind.id == name)
    agent = object.__new__(kind)  # its constructor would dial a facilitator
    do = _shielding if name == "shield" else agent.work

    def work(envelope):
        output = do(envelope["payload"])
        return agent.wrap({"distill_version": "1.0", "status": "ok", "output": output})

    world.add_seller(name, kind.price, work)
    return Tap(world, name)


def _shielding(payload):
    """The sandbox's Shield also checks a second signature, for which it needs its server."""
    return {"sanitized_request": sanitized(payload["request"])}


def earnings(world):
    return {name: seller.earned for name, seller in world.sellers.items() if seller.earned}
