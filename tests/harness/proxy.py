"""A server that forwards to a real one, except when a test has told it to do something else."""

import base64
import json
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import httpx
from werkzeug import Request, Response

from distill_pipeline.sandbox.market import serve

_HOP = {"content-length", "transfer-encoding", "connection", "content-encoding", "date", "server"}


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def payment(self):
        header = self.headers.get("payment-signature")
        return decode(header) if header else None

    @property
    def authorization(self):
        return self.payment["payload"]["authorization"]


class Scripted:
    """`behave(seen, forward)` returns the response. `forward()` asks the real server."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.seen, self.behave = [], passing

    @property
    def paid(self):
        return [seen for seen in self.seen if seen.payment]

    def script(self, *behaviours, when=lambda seen: True):
        """Use each behaviour for one matching request, in order, and then forward again."""
        queue = list(behaviours)
        self.behave = lambda seen, forward: (
            queue.pop(0)(seen, forward) if queue and when(seen) else forward()
        )

    def on_paid(self, *behaviours):
        self.script(*behaviours, when=lambda seen: seen.payment)

    def on_every_paid(self, behaviour):
        self.behave = lambda seen, forward: behaviour(seen, forward) if seen.payment else forward()

    def on_settle(self, *behaviours):
        self.script(*behaviours, when=lambda seen: seen.path.endswith("/settle"))


class Proxy(Scripted):
    def __init__(self, target):
        super().__init__()
        self.target, self.url = target, None
        self._http = httpx.Client(timeout=60, trust_env=False)

    def __call__(self, environ, start_response):
        request = Request(environ)
        headers = {name.lower(): value for name, value in request.headers}
        path = request.full_path.removesuffix("?")
        seen = Seen(request.method, path, headers, request.get_data(), time.time())
        self.seen.append(seen)
        return self.behave(seen, partial(self._forward, seen))(environ, start_response)

    def _forward(self, seen, without=None):
        if self.target is None:
            return Response("ok")
        url = httpx.URL(self.target).copy_with(raw_path=seen.path.encode())
        headers = {k: v for k, v in seen.headers.items() if k not in _HOP and k != without}
        answer = self._http.request(seen.method, url, headers=headers, content=seen.body)
        kept = [(name, value) for name, value in answer.headers.items() if name not in _HOP]
        return Response(answer.content, answer.status_code, kept)


@contextmanager
def proxy_to(target=None):
    """With no target it is a plain receiver, which answers 200."""
    proxy = Proxy(target)
    with serve(proxy) as origin:
        proxy.url = origin + (httpx.URL(target).path.rstrip("/") if target else "")
        yield proxy


def passing(seen, forward):
    return forward()


def replying(status, body=None, headers=None):
    text = body if isinstance(body, str | bytes) else json.dumps(body or {})
    return lambda seen, forward: Response(text, status, headers, content_type="application/json")


def then(behaviour):
    """Let the real server do its work, and put this in place of its answer."""

    def behave(seen, forward):
        forward()
        return behaviour(seen, forward)

    return behave


def rewriting(change):
    """Pass the real answer on, headers and all, with its JSON body changed."""

    def behave(seen, forward):
        response = forward()
        body = change(json.loads(response.data))
        response.data = body if isinstance(body, str | bytes) else json.dumps(body)
        return response

    return behave


def challenging(change):
    """The real 402, whatever was paid, after `change` has edited what it requires."""

    def behave(seen, forward):
        response = forward(without="payment-signature")
        required = decode(response.headers["payment-required"])
        change(required)
        response.headers["payment-required"] = encode(required)
        return response

    return behave


def asking(**terms):
    return challenging(lambda required: required["accepts"][0].update(terms))


def refusing(reason):
    return challenging(lambda required: required.update(error=reason))


def unsettled(status, reason):
    return replying(status, {"success": False, "errorReason": reason, "transaction": ""})


def hanging(seconds):
    def behave(seen, forward):
        time.sleep(seconds)
        return Response("late", 504)

    return behave


def dripping(status=200, seconds=30):
    def drops():
        for _ in range(seconds * 5):
            yield b" "
            time.sleep(0.2)

    return lambda seen, forward: Response(drops(), status)


def dropping(seen, forward):
    """Close the connection with the answer unfinished."""
    return Response(iter([b"{"]), 200, {"Content-Length": "100"})


def decode(header):
    return json.loads(base64.b64decode(header))


def encode(value):
    return base64.b64encode(json.dumps(value).encode()).decode()
