"""The guard's refusals are pure decisions here: the resolver is fake, and no socket is opened."""

import json
import time
from types import SimpleNamespace

import pytest

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Forbidden, Guard
from pipeline_core.infra.http import Reply, Unreachable
from pipeline_core.language.registry import build_registry
from pipeline_core.market.calling.downloading import download_inputs
from pipeline_core.protocol.errors import Rejection, StepFailure
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import parse_request
from pipeline_core.sales.quote import Quoter

PUBLIC = "93.184.216.34"


class Switchboard:
    """Takes the place of the HTTP client, and notes what would have been dialled."""

    def __init__(self, unreachable=(), redirect=None):
        self.dialled, self.unreachable, self.redirect = [], unreachable, redirect

    def send(self, method, url, *, headers, tls_name=None, **_):
        self.dialled.append((str(url), headers["Host"], tls_name))
        if url.host in self.unreachable:
            raise Unreachable("could not connect")
        if self.redirect:
            return Reply(302, {"location": self.redirect}, b"")
        return Reply(200, {}, b"")


def send(url, addresses, guard=Guard(), http=None):  # noqa: B008
    http = http or Switchboard()
    Egress(guard, http, lambda host: addresses).send(
        "GET", url, deadline=time.time() + 60, max_bytes=0
    )
    return http.dialled


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.com/hook",
        "ftp://example.com/",
        "file:///etc/passwd",
        "https://",
        "https://user:password@example.com/",
        "https://example.com@10.0.0.1/",
        "https://example.com\\@10.0.0.1/",
        "https://example.com:0/",
        "https://example.com:99999/",
        "https://exa mple.com/",
        "https://example.com/\r\nHost: x",
        "https://xn--a.com/",
        "http://localhost/",
        "http://LOCALHOST./",
        "http://app.localhost/",
        "http://intranet/",
        "http://db.internal/",
        "http://127.0.0.1/",
        "http://127.0.0.1./",
        "http://0.0.0.0/",
        "http://10.1.2.3/",
        "http://172.16.0.1/",
        "http://192.168.1.1/",
        "http://100.64.0.1/",
        "http://169.254.169.254/",
        "http://224.0.0.1/",
        "http://2130706433/",
        "http://0x7f000001/",
        "http://0x7f.0.0.0x1/",
        "http://0177.0.0.1/",
        "http://127.1/",
        "http://%31%32%37.0.0.1/",
        "http://\uff11\uff12\uff17.\uff10.\uff10.\uff11/",
        "http://127\u30020\u30020\u30021/",
        "http://[::1]/",
        "http://[::]/",
        "http://[::ffff:127.0.0.1]/",
        "http://[::ffff:a9fe:a9fe]/",
        "http://[::127.0.0.1]/",
        "http://[64:ff9b::a00:1]/",
        "http://[2002:a00:1::]/",
        "http://[fd00:ec2::254]/",
        "http://[fe80::1%25eth0]/",
        "http://[ff02::1]/",
    ],
)
def test_what_can_be_judged_without_dns_is_refused(url):
    with pytest.raises(Forbidden):
        Guard().check_url(url)


@pytest.mark.parametrize(
    "url",
    [
        "HTTPS://Example.COM:8443/a b?c=é#d",
        "https://bücher.example/",
        "https://my_hook.example.com./",
        f"http://{PUBLIC}/",
        "http://[2606:4700::1111]/",
    ],
)
def test_a_public_url_passes(url):
    assert Guard().check_url(url).scheme in ("http", "https")


@pytest.mark.parametrize("addresses", [["10.0.0.1"], [PUBLIC, "127.0.0.1"], ["::ffff:192.168.0.1"]])
def test_a_name_with_any_private_address_is_never_dialled(addresses):
    http = Switchboard()
    with pytest.raises(Forbidden):
        send("https://example.com/", addresses, http=http)
    assert http.dialled == []


def test_the_address_that_was_checked_is_dialled_under_the_name():
    dialled = send("https://example.com:8443/a?b", [PUBLIC])
    assert dialled == [(f"https://{PUBLIC}:8443/a?b", "example.com:8443", "example.com")]


def test_the_next_checked_address_is_tried_if_one_is_unreachable():
    dialled = send("http://example.com/", [PUBLIC, "2606:4700::1111"], http=Switchboard([PUBLIC]))
    assert dialled[1][0] == "http://[2606:4700::1111]/"


def test_the_operator_can_allow_a_private_host_by_its_exact_name():
    guard = Guard.from_parameters(" Hooks.Internal, other.internal", "")
    assert send("http://hooks.internal/", ["10.0.0.1"], guard)
    with pytest.raises(Forbidden):
        send("http://evil.hooks.internal/", ["10.0.0.1"], guard)


def test_an_alias_is_called_in_place_of_its_host_but_does_not_admit_a_private_one():
    guard = Guard.from_parameters("", "*=http://gateway:81")
    assert send("https://example.com/a", [], guard) == [
        ("http://gateway:81/a", "example.com", None)
    ]
    with pytest.raises(Forbidden):
        send("http://10.0.0.1/", [], guard)


@pytest.mark.parametrize(
    ("url", "callback_url", "code", "names"),
    [
        ("https://example.com/", "http://10.0.0.8/", "invalid_callback_url", "callback_url"),
        ("http://[::ffff:10.0.0.8]/", None, "invalid_fetch_url", "refine.*fetch"),
    ],
)
def test_a_request_with_a_private_url_is_refused_at_the_quote(url, callback_url, code, names):
    settings = SimpleNamespace(
        max_steps=8, max_task_cost=60000, pricing_mode="flat", price=30000, agent_id="1"
    )
    payload = {"request": {"url": url}, "payment_requirements": {}}
    body = {"pipeline": ["shield", "refine"], "payload": payload, "callback_url": callback_url}

    with pytest.raises(Rejection, match=f"{names}.*must lead to a public address") as refused:
        Quoter(
            settings, lambda _: build_registry({}), Guard(), None, lambda *_, **__: None, None
        ).quote(parse_request(json.dumps(body).encode()))
    assert (refused.value.status, refused.value.code) == (400, code)


@pytest.mark.parametrize(
    ("location", "says"),
    [
        ("http://10.0.0.8/", "public address"),
        ("http://inside.example.com/", "public address"),
        ("ftp://example.com/", "must start with http"),
    ],
)
def test_a_fetch_follows_no_redirect_that_the_guard_refuses(location, says):
    http = Switchboard(redirect=location)
    names = {"example.com": [PUBLIC], "inside.example.com": ["10.0.0.8"]}
    route = SimpleNamespace(downloads={"data": Json(b'"https://example.com/rows"')})

    with pytest.raises(StepFailure, match=says):
        download_inputs(
            route, build_registry({})["refine"], Egress(Guard(), http, names.get), Clock()
        )
    assert [url for url, *_ in http.dialled] == [f"https://{PUBLIC}/rows"]
