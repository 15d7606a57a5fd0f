"""What `agents add`, `agents check` and `doctor` make of a service's unpaid answers."""

import json

import pytest

from pipeline_core.protocol.networks import BASE
from tests.harness.proxy import encode, replying

PAYEE = "0x" + "5e" * 20


@pytest.fixture
def file(tmp_path):
    return tmp_path / "agents.json"


def asking(price):
    offer = {
        "scheme": "exact",
        "network": BASE.id,
        "asset": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
        "amount": str(price),
        "payTo": PAYEE,
        "maxTimeoutSeconds": 60,
        "extra": {"name": "USD Coin", "version": "2"},
    }
    return replying(402, {}, {"PAYMENT-REQUIRED": encode({"x402Version": 2, "accepts": [offer]})})


def wanting_a_city(status):
    """A free POST route, as a web framework serves it."""

    def behave(seen, forward):
        if seen.method != "POST":
            return replying(405, {}, {"Allow": "POST"})(seen, forward)
        found = "city" in seen.json
        return replying(200 if found else status, {"error": "name a city"})(seen, forward)

    return behave


@pytest.mark.parametrize(
    ("price", "code", "says"),
    [(999, 0, "under its maximum of 0.001"), (1000, 0, "as pinned"), (1001, 1, "over its maximum")],
)
def test_only_a_price_over_the_maximum_fails_the_check(command, service, file, price, code, says):
    service.behave = asking(price)
    file.write_text(json.dumps({"a": {"url": service.url, "max_price": 1000, "pay_to": PAYEE}}))
    ran = command("agents", "check", "--file", file)
    assert (ran.code, says in ran.out) == (code, True)


@pytest.mark.parametrize("status", [400, 404, 422, 500])
def test_a_free_agent_that_needs_a_sample_gets_the_hint_and_is_up(command, service, file, status):
    service.behave = wanting_a_city(status)
    add = ("agents", "add", "weather", service.url, "--file", file)
    bare, wrong = command(*add), command(*add, "--sample", '{"town": "Oslo"}')

    assert (bare.code, "pass --sample '{" in bare.err) == (1, True)
    assert (wrong.code, "pass --sample" in wrong.err) == (1, False)
    assert "name a city" in wrong.err
    assert command(*add, "--sample", '{"city": "Oslo"}').code == 0
    checked = command("agents", "check", "--file", file)
    assert (checked.code, "weather: is up" in checked.out) == (0, True)


@pytest.mark.parametrize("status", [401, 403, 404, 429, 502])
def test_a_refusal_that_no_sample_would_mend_gets_no_hint_and_is_down(
    command, service, file, status
):
    service.behave = replying(status)
    added = command("agents", "add", "a", service.url, "--file", file)
    file.write_text(json.dumps({"a": {"url": service.url, "max_price": 0}}))
    checked = command("agents", "check", "--file", file)

    assert (added.code, f"HTTP {status}" in added.err, "--sample" in added.err) == (1, True, False)
    assert (checked.code, "a: is down" in checked.out) == (1, True)


def test_a_paid_agent_that_crashes_before_its_paywall_is_down(command, service, file):
    service.behave = replying(500)
    file.write_text(json.dumps({"a": {"url": service.url, "max_price": 1000, "pay_to": PAYEE}}))
    assert "a: is down" in command("agents", "check", "--file", file).out


def test_a_host_that_cannot_be_spelt_is_named_as_the_cause(command, file):
    ran = command("agents", "add", "a", "http://127.0.0.999/", "--file", file)
    assert (ran.code, "host or port is not valid" in ran.err) == (1, True)


@pytest.mark.parametrize("sample", ["[1]", "city=Oslo", '{"city": "\udcff"}'])
def test_a_sample_must_be_a_json_object(command, service, file, sample):
    ran = command("agents", "add", "a", service.url, "--file", file, "--sample", sample)
    assert (ran.code, "--sample" in ran.err, service.seen) == (2, True, [])
