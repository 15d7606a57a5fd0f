"""The HTTP client against real sockets on loopback."""

import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import trustme

from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Guard
from pipeline_core.infra.http import Http, TimedOut, Unreachable


@contextmanager
def peer(behave):
    """A server that gives its one connection to `behave`, until the block ends."""
    done = threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            behave(connection, done)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        done.set()


def drips_headers(connection, done):
    connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
    while not done.wait(0.02):
        connection.sendall(b"x")


def reads_slowly(connection, done):
    while not done.wait(0.02):
        connection.recv(1024)


@pytest.mark.parametrize("behave", [drips_headers, reads_slowly])
def test_the_deadline_covers_the_whole_exchange(behave):
    with peer(behave) as port, pytest.raises(TimedOut):
        Http().send(
            "POST", f"http://127.0.0.1:{port}/", body=b"x" * 30_000_000, deadline=time.time() + 0.5
        )


def test_a_slow_name_server_counts_against_the_deadline():
    never = threading.Event()
    egress = Egress(Guard(), resolver=lambda host: never.wait(60))
    with pytest.raises(Unreachable, match="too long to resolve"):
        egress.send("GET", "https://example.com/", deadline=time.time() + 0.1, max_bytes=0)
    never.set()


def call_over_tls(certified_name):
    authority = trustme.CA()
    serving, trust = (
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        ssl.create_default_context(),
    )
    authority.issue_cert(certified_name).configure_cert(serving)
    authority.configure_trust(trust)

    def answer(connection, done):
        with serving.wrap_socket(connection, server_side=True) as secure:
            secure.recv(65536)
            secure.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    egress = Egress(Guard(frozenset({"hooks.test"})), Http(trust=trust), lambda host: ["127.0.0.1"])
    with peer(answer) as port:
        return egress.send(
            "GET", f"https://hooks.test:{port}/", deadline=time.time() + 60, max_bytes=0
        )


def test_tls_is_verified_against_the_name_and_not_the_address_dialled():
    assert call_over_tls("hooks.test").status == 204
    with pytest.raises(Unreachable, match="TLS"):
        call_over_tls("127.0.0.1")
