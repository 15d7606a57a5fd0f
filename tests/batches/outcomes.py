"""Making rows fail, and counting how they ended."""

from tests.harness.parties import reply


def failing(*numbers):
    return lambda given: reply(400, {"error": "no"}) if given["n"] in numbers else given


def totals(status):
    return [status["rows"][name] for name in ("completed", "failed", "running", "not_run")]
