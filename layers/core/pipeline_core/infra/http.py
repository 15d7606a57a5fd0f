"""One HTTP exchange with a total deadline and a cap on what is read.

httpx times each read separately, so a peer that drips bytes can hold it for ever. Here the
connection pool beneath httpx gets sockets that shorten every wait to the time that is left.
Redirects, cookies and proxies are left out on purpose.
"""

import functools
import ssl
import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpcore
import httpx

from pipeline_core.protocol import limits

_ERROR_BODY_BYTES = 32 * 1024
_ERROR_BODY_SECONDS = 2
_CONNECT_SECONDS = 5
_WRITE_BYTES = 16 * 1024
_HEADERS = {
    "User-Agent": "distill-pipeline",
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
}

_deadline: ContextVar[float] = ContextVar("deadline")


class HttpFailure(Exception):
    """The message is a short cause. It never holds the URL, which may carry a token."""


class TimedOut(HttpFailure):
    pass


class Unreachable(HttpFailure):
    """No connection was made, so nothing was sent."""


class BadBody(HttpFailure):
    """A 2xx answer whose body is too large or can't be decompressed. Asking again won't help."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after(self) -> float:
        """The seconds that the peer asks us to wait, or 0."""
        value = self.headers.get("retry-after", "").strip()
        with suppress(ValueError, OverflowError):
            if value.isdecimal():
                return float(value)
            return parsedate_to_datetime(value).timestamp() - time.time()
        return 0


class Http:
    def __init__(self, *, keep_alive: bool = True, trust: ssl.SSLContext | None = None) -> None:
        self._pool = httpcore.ConnectionPool(
            ssl_context=trust or _public_trust(),
            max_connections=None,
            max_keepalive_connections=20 if keep_alive else 0,
            keepalive_expiry=50,
            network_backend=_DeadlineBackend(),
        )

    def send(
        self,
        method: str,
        url: str | httpx.URL,
        *,
        deadline: float,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
        max_bytes: int = limits.MB,
        tls_name: str | None = None,
    ) -> Reply:
        """`deadline` is a `time.time()`. With `max_bytes=0` the answer's body is not awaited."""
        typed = {"Content-Type": "application/json"} if body else {}
        request = httpx.Request(
            method, url, headers={**_HEADERS, **typed, **(headers or {})}, content=body
        )
        _deadline.set(deadline)
        try:
            with self._pool.stream(
                method,
                _verbatim(request.url),
                headers=request.headers.raw,
                content=body or None,
                extensions={"sni_hostname": tls_name},
            ) as response:
                reply = Reply(response.status, httpx.Headers(response.headers), b"")
                if not max_bytes:
                    return reply
                return Reply(reply.status, reply.headers, _read(response, reply, max_bytes))
        except httpcore.ConnectTimeout:
            raise Unreachable("could not connect in time") from None
        except httpcore.ConnectError as error:
            cause = error.args[0] if error.args else None
            tls = isinstance(cause, ssl.SSLError)
            raise Unreachable("TLS verification failed" if tls else "could not connect") from None
        except httpcore.TimeoutException:
            raise TimedOut("timed out") from None
        except (httpcore.NetworkError, httpcore.ProtocolError):
            raise HttpFailure("the connection broke") from None


def _verbatim(url: httpx.URL) -> httpcore.URL:
    """Given a string, httpcore would parse it again and drop a path's ;parameters."""
    return httpcore.URL(
        scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
    )


def _read(response: httpcore.Response, reply: Reply, max_bytes: int) -> bytes:
    body = bytearray()
    if reply.ok:
        _fill(body, response, reply, max_bytes)
    else:  # the status is the news; take whatever detail comes quickly
        _deadline.set(min(_deadline.get(), time.time() + _ERROR_BODY_SECONDS))
        with suppress(
            BadBody, httpcore.TimeoutException, httpcore.NetworkError, httpcore.ProtocolError
        ):
            _fill(body, response, reply, _ERROR_BODY_BYTES)
    return bytes(body)


def _fill(body: bytearray, response: httpcore.Response, reply: Reply, max_bytes: int) -> None:
    compressed = reply.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for chunk in response.iter_stream():
        try:
            body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if compressed else chunk
        except zlib.error:
            raise BadBody("is not valid gzip") from None
        if len(body) + len(inflater.unused_data) > max_bytes:
            raise BadBody(f"is over the limit of {limits.describe(max_bytes)}")


@functools.cache
def _public_trust() -> ssl.SSLContext:
    return httpx.create_ssl_context(trust_env=False)


def _time_left(expired: type[httpcore.TimeoutException]) -> float:
    left = _deadline.get() - time.time()
    if left <= 0:
        raise expired
    return left


class _DeadlineStream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _time_left(httpcore.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):  # a peer can also read slowly
            piece = buffer[start : start + _WRITE_BYTES]
            self._stream.write(piece, _time_left(httpcore.WriteTimeout))

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        left = _time_left(httpcore.ConnectTimeout)
        return _DeadlineStream(self._stream.start_tls(ssl_context, server_hostname, left))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class _DeadlineBackend(httpcore.NetworkBackend):
    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        left = min(_CONNECT_SECONDS, _time_left(httpcore.ConnectTimeout))
        return _DeadlineStream(httpcore.SyncBackend().connect_tcp(host, port, left))
