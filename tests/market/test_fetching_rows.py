"""Refine's rows, fetched from the URL that Shield has cleaned."""

import pytest

from distill_pipeline.sandbox.market import sample_rows
from tests.harness.caller import SHIELD_INPUT
from tests.harness.proxy import replying
from tests.harness.taps import Tap, breaking, stand_in, timing_out

ROWS = sample_rows(3)


@pytest.fixture
def refine(world):
    stand_in(world, "shield")
    return stand_in(world, "refine")


@pytest.fixture
def source(world, refine):
    return Tap(world, "source")


def fetching(path):
    payload = {**SHIELD_INPUT, "request": {"url": f"https://source.example{path}"}}
    return {"pipeline": ["shield", "refine"], "payload": payload}


def test_rows_may_be_wrapped_in_an_object(world, source):
    source.behave = replying(200, {"data": ROWS})
    assert world.run(fetching("/"))["final_output"]["clean_data"] == ROWS


def test_the_sanitized_url_is_the_one_fetched_and_the_caller_is_warned(world, source):
    source.behave = replying(200, ROWS)
    status = world.run(fetching("/rows?email=a@b.com"))

    assert "REDACTED" in source.seen[0].path
    assert "b.com" not in source.seen[0].path
    assert "redacted" in status["warnings"][0]


@pytest.mark.parametrize(
    ("behave", "cause"),
    [
        (replying(404), "HTTP 404"),
        (replying(200, "<html>"), "not valid JSON"),
        (replying(200, {"rows": ROWS}), "must be an array of rows"),
        (replying(200, "[]"), "has 0 rows"),
        (replying(302, "", {"Location": "/"}), "more than 3 redirects"),
        (breaking, "the connection broke"),
        (timing_out, "timed out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_fetch_fails_the_step_and_refine_is_not_called(
    world, refine, source, behave, cause
):
    source.behave = behave
    status = world.run(fetching("/"))

    assert (status["status"], status["failed_at"]) == ("partial", "refine")
    assert cause in status["error"]
    assert refine.seen == []
