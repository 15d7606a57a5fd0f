"""Quiet, threaded HTTP servers on loopback."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import TCPServer
from typing import Any
from wsgiref.types import WSGIApplication

from flask import Flask
from flask.json.provider import JSONProvider
from pydantic_core import from_json, to_json
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

_STOP_POLL_SECONDS = 0.05


@contextmanager
def serve(app: WSGIApplication, port: int = 0) -> Iterator[str]:
    """Serve `app` on 127.0.0.1, at a free port unless one is given, and yield its origin."""
    server = _Server("127.0.0.1", port, app, _Handler)
    thread = threading.Thread(target=server.serve_forever, args=[_STOP_POLL_SECONDS], daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()


def json_app(name: str) -> Flask:
    """A Flask app that writes compact JSON and survives reading any."""
    app = Flask(name, static_folder=None)
    app.json = _BoundedJson(app)
    return app


class _Server(ThreadedWSGIServer):
    def server_bind(self) -> None:
        # HTTPServer's own version looks up the host's name, which can stall for seconds.
        TCPServer.server_bind(self)


class _Handler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log(self, type: str, message: str, *args: Any) -> None:
        pass


class _BoundedJson(JSONProvider):
    # py-evm raises the recursion limit so far that deep nesting crashes the standard parser.
    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        return from_json(s, allow_inf_nan=False)

    def dumps(self, obj: Any, **kwargs: Any) -> str:
        return to_json(obj, inf_nan_mode="null").decode()
