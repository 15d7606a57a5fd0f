"""Refine's rows, fetched over real connections from the URL that Shield has cleaned."""

import gzip
import json

import pytest

from distill_pipeline.sandbox.market import sample_rows
from tests.harness import proxy
from tests.harness.caller import SHIELD_INPUT
from tests.harness.proxy import proxy_to, replying

ROWS = sample_rows(3)


@pytest.fixture
def source():
    with proxy_to() as opened:
        yield opened


def fetching(url):
    return {"pipeline": ["shield", "refine"], "payload": {**SHIELD_INPUT, "request": {"url": url}}}


def zipped(body):
    return replying(200, gzip.compress(body), {"Content-Encoding": "gzip"})


def test_the_shield_then_refine_example_runs_as_printed(rig, caller):
    before = rig.earnings()
    status = caller.run({"pipeline": ["shield", "refine"], "payload": SHIELD_INPUT})

    assert (status["status"], status["warnings"]) == ("completed", [])
    assert status["final_output"]["clean_data"] == status["accumulated"]["clean_data"] != []
    assert rig.earned_since(before) == {"shield": 5000, "refine": 20000}


@pytest.mark.parametrize(
    "answers",
    [
        [zipped(json.dumps(ROWS, indent=2).encode("utf-8-sig"))],
        [replying(302, "", {"Location": "/moved"}), replying(200, ROWS)],
    ],
    ids=["gzip with a BOM", "redirected"],
)
def test_rows_are_read_in_the_forms_that_servers_send(caller, source, answers):
    source.script(*answers)
    assert caller.run(fetching(source.url))["final_output"]["clean_data"] == ROWS


@pytest.mark.parametrize(
    ("behave", "cause"),
    [
        (zipped(b"[" + b"0," * 2_000_000 + b"0]"), "over the limit of 3 MB"),
        (proxy.dropping, "the connection broke"),
        pytest.param(proxy.dripping(), "timed out", marks=pytest.mark.deep),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_fetch_fails_the_step_and_refine_is_not_called(rig, caller, source, behave, cause):
    source.behave = behave
    status = caller.run(fetching(source.url))

    assert (status["status"], status["failed_at"]) == ("partial", "refine")
    assert cause in status["error"]
    assert rig["refine"].seen == []
