"""A stored claim holds its request's fingerprint. Never regenerate fingerprints.json."""

import json
from pathlib import Path

import pytest

from pipeline_core.protocol.request import parse_request

RELEASED = json.loads(Path(__file__).with_name("fingerprints.json").read_text())


def fingerprint(request):
    return parse_request(json.dumps(request).encode()).fingerprint()


def of_workflow(*routes, **default):
    steps = [{"id": f"s{n}", "agent": "a", "input": {}, "route": r} for n, r in enumerate(routes)]
    return fingerprint({"workflow": {"steps": steps, **default}})


@pytest.mark.parametrize("name", RELEASED)
def test_a_request_has_the_fingerprint_that_a_release_stored(name):
    assert fingerprint(RELEASED[name]["request"]) == RELEASED[name]["fingerprint"]


def test_every_spelling_of_the_same_routes_has_one_fingerprint():
    unrouted = {
        of_workflow(None, None),
        of_workflow(False, None, route=False),
        of_workflow(False, False, route=True),
    }
    routed = {of_workflow(True, True), of_workflow(None, True, route=True)}

    assert len(unrouted) == len(routed) == 1
    assert len({*unrouted, *routed, of_workflow(True, None), of_workflow(None, True)}) == 4


def test_each_option_changes_the_fingerprint_unless_it_is_sent_as_its_default():
    request = {"pipeline": ["trace"], "callback_url": "https://hooks.example/"}
    defaults = {"debug": False, "callback_attempts": 3, "keep_seconds": None, "payload": {}}
    others = {"debug": True, "callback_attempts": 4, "keep_seconds": 5, "payload": {"n": 1}}

    assert fingerprint(request | defaults) == fingerprint(request)
    prints = {fingerprint(request | {name: value}) for name, value in others.items()}
    assert len(prints - {fingerprint(request)}) == len(others)
