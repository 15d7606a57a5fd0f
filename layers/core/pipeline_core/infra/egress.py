"""Calling a URL that a caller supplied: check it, resolve it once, and dial what was checked."""

import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import field
from functools import partial

import httpx

from pipeline_core.infra.guard import Guard, host_of
from pipeline_core.infra.http import Http, Reply, Unreachable
from pipeline_core.infra.part import part
from pipeline_core.infra.threads import within
from pipeline_core.protocol import limits

_ADDRESSES_TRIED = 3


def resolve(host: str) -> list[str]:
    """A host's addresses, IPv4 first, since a Lambda outside a VPC has no IPv6."""
    answers = sorted(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM), key=lambda a: a[0])
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


@part
class Egress:
    guard: Guard
    # Connections are keyed by address, so a kept one could serve a name it was not verified for.
    http: Http = field(default_factory=lambda: Http(keep_alive=False))
    resolver: Callable[[str], list[str]] = resolve

    def send(
        self,
        method: str,
        text: str,
        *,
        deadline: float,
        max_bytes: int,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
    ) -> Reply:
        """Raises `Forbidden` or `HttpFailure`."""
        url = self.guard.check_url(text, limits.QUERY_URL_LENGTH)
        headers = {**(headers or {}), "Host": url.netloc.decode()}
        send = partial(
            self.http.send,
            method,
            deadline=deadline,
            headers=headers,
            body=body,
            max_bytes=max_bytes,
        )
        if alias := self.guard.alias_of(url):
            return send(httpx.URL(alias).copy_with(raw_path=url.raw_path))
        addresses = self._resolve(host_of(url), deadline)
        self.guard.check_addresses(url, addresses)
        *first, last = (url.copy_with(host=address) for address in addresses[:_ADDRESSES_TRIED])
        for target in first:
            with suppress(Unreachable):
                return send(target, tls_name=host_of(url))
        return send(last, tls_name=host_of(url))

    def _resolve(self, host: str, deadline: float) -> list[str]:
        # getaddrinfo has no timeout, and the caller's name server decides how long it takes.
        try:
            return within(deadline - time.time(), partial(self.resolver, host))
        except TimeoutError:
            raise Unreachable("the host's name took too long to resolve") from None
        except OSError:
            raise Unreachable("the host's name does not resolve") from None
