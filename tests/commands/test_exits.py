"""Whatever goes wrong around the command, it ends with one line and a documented exit code."""

import json
import os
import socketserver
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from unittest import mock

import pytest
import trustme

from distill_pipeline import Client, Unavailable
from distill_pipeline.models import Order
from tests.harness.command import PIPELINE

HOST = "pipeline.invalid"  # only the proxy below is ever asked for it
STATUS = ("status", "1", "--url", f"https://{HOST}")


class Deployment(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(404)
        self.end_headers()
        self.wfile.write(json.dumps({"code": "task_not_found", "error": "No such task."}).encode())


class Socks(socketserver.BaseRequestHandler):
    """A SOCKS5 proxy that dials nothing: it plays the deployment itself."""

    def handle(self):
        self.request.recv(64)
        self.request.sendall(self.server.greeting)
        if self.server.greeting == b"\5\0":
            self.server.asked_for.append(self.request.recv(300)[5:-2].decode())
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with self.server.tls.wrap_socket(self.request, server_side=True) as tunnel:
                Deployment(tunnel, self.client_address, self.server)


@pytest.fixture
def socks(no_settings, monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as server:
        server.greeting, server.asked_for = b"\5\0", []
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(HOST).configure_cert(server.tls)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_remote_deployment_is_reached_through_a_socks_proxy(command, socks):
    ran = command(*STATUS)
    assert (ran.code, ran.err, socks.asked_for) == (1, "Error: No such task.\n", [HOST])


@pytest.mark.parametrize("greeting", [b"\5\xff", b"HTTP/1.1 400 Bad Request\r\n\r\n", b""])
def test_a_proxy_that_opens_no_tunnel_is_named_and_leaves_no_doubt(command, socks, greeting):
    socks.greeting = greeting
    ran = command(*STATUS)
    assert (ran.code, ran.err.count("\n"), "ALL_PROXY" in ran.err) == (1, 1, True)

    order = Order(price=1, network="eip155:8453", body="{}", payment="unsent")
    with Client(f"https://{HOST}") as client, pytest.raises(Unavailable):
        client.send(order)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks4://me:sesame@127.0.0.1:1"),
        ("HTTPS_PROXY", "http://me:sesame@127.0.0.1:port"),
        ("SSL_CERT_FILE", "absent.pem"),
        ("SSL_CERT_FILE", __file__),
    ],
    ids=["scheme", "port", "no certificates", "not certificates"],
)
def test_an_unusable_network_setting_is_named(command, socks, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    ran = command(*STATUS)
    assert (ran.code, ran.err.count("\n"), name in ran.err) == (2, 1, True)
    assert "sesame" not in ran.err


def test_a_fault_of_ours_is_one_line_that_quotes_nothing(command, service):
    with mock.patch.object(Client, "agents", side_effect=KeyError("sesame")):
        ran = command("agents", "list", "--url", service.url)
    assert (ran.code, ran.err.count("\n"), "KeyError" in ran.err) == (1, 1, True)
    assert "sesame" not in ran.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full disk")
def test_output_that_cannot_be_written_is_one_line(tmp_path):
    (empty := tmp_path / "agents.json").write_text("{}")
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        check = [PIPELINE, "agents", "check", "--file", empty]
        done = subprocess.run(check, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left" in done.stderr
