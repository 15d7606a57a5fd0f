"""Which URLs a caller may have us call. Pure decisions: nothing here opens a socket."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Self

import httpx

from pipeline_core.protocol import limits

_HOSTNAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_ENDS_IN_A_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".localdomain", ".home.arpa")


class Forbidden(ValueError):
    """The message continues a sentence: "The URL ..."."""


@dataclass(frozen=True)
class Guard:
    private_hosts: frozenset[str] = frozenset()  # the operator lets these be private
    aliases: Mapping[str, str] = field(default_factory=dict)  # host, or *, → the origin to call

    @classmethod
    def from_parameters(cls, private_hosts: str, aliases: str) -> Self:
        pairs = (entry.partition("=") for entry in _entries(aliases))
        return cls(frozenset(_entries(private_hosts)), {host: origin for host, _, origin in pairs})

    def check_url(self, text: str, longest: int = limits.URL_LENGTH) -> httpx.URL:
        """Everything that can be judged without DNS."""
        url = _parse(text, longest)
        host = host_of(url)
        if host in self.private_hosts:
            return url
        if address := _literal_address(host):
            self.check_addresses(url, [address])
        elif not _HOSTNAME.fullmatch(host) or _ENDS_IN_A_NUMBER.fullmatch(host) or len(host) > 253:
            raise Forbidden("has a host that is neither a name nor a plain IP address")
        elif "." not in host or host.endswith(_LOCAL_SUFFIXES):
            raise Forbidden("must have a public host, not a local name")
        return url

    def check_addresses(self, url: httpx.URL, addresses: Iterable[str]) -> None:
        """One private address condemns the name: that is how DNS rebinding looks."""
        if host_of(url) in self.private_hosts:
            return
        from ssrfguard import DEFAULT_DENIED  # most cold starts check no address

        for address in map(ip_address, addresses):
            if DEFAULT_DENIED.classify(address).blocked or address.is_multicast:
                raise Forbidden("must lead to a public address, not a private or reserved one")

    def alias_of(self, url: httpx.URL) -> str | None:
        host = host_of(url)
        fallback = None if host in self.private_hosts else self.aliases.get("*")
        return self.aliases.get(host, fallback)


def host_of(url: httpx.URL) -> str:
    return url.raw_host.decode().lower().removesuffix(".")


def _parse(text: str, longest: int) -> httpx.URL:
    if len(text) > longest:
        raise Forbidden(f"is longer than the limit of {longest:,} characters")
    if not text.isprintable() or "\\" in text:
        raise Forbidden("has a control character or a backslash in it")
    try:
        url = httpx.URL(text)
        valid = url.host and (url.port is None or 0 < url.port < 65536)
    except (httpx.InvalidURL, ValueError):
        raise Forbidden("is not a valid URL") from None
    if url.scheme not in ("http", "https"):
        raise Forbidden("must start with http:// or https://")
    if not valid:
        raise Forbidden("has no valid host and port")
    if url.userinfo:
        raise Forbidden("must not hold a user name or password")
    return url


def _literal_address(host: str) -> str | None:
    with suppress(ValueError):
        if "%" not in host:
            return str(ip_address(host))
    return None


def _entries(parameter: str) -> list[str]:
    return [entry.strip().lower() for entry in parameter.split(",") if entry.strip()]
