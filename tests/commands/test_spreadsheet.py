"""The tutorial's job on the sandbox, with its money read from the chain."""

import csv
import json
import threading

import pytest

from tests.harness.caller import eventually
from tests.harness.command import PROJECT, started

ROWS = PROJECT / "examples/companies.csv"
JOB = ("run", "-f", PROJECT / "examples/find-emails.yaml", "--rows", ROWS, "--budget", "0.10")
# Of its eight companies, one has an address and one is there twice.
EARNED = {"finder-a": 6 * 2000, "finder-b": 4 * 4000, "verifier": 5 * 1000}
FEES = 3000 + (7 + 15) * 250  # once, and then for each row and each call


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=";"))


@pytest.mark.deep
def test_a_job_that_is_killed_halfway_and_run_again_buys_nothing_twice(
    pipeline, rig, api, caller, tmp_path
):
    before, gate, out = rig.earnings(), threading.Event(), tmp_path / "out.csv"
    rig["finder-b"].on_every_paid(lambda seen, forward: gate.wait(90) and forward())
    with started(*JOB, "--output", out) as process:
        eventually(lambda: rig["finder-b"].paid and rig["verifier"].paid)
        process.kill()
    gate.set()
    assert not out.exists()

    ran = pipeline(*JOB, "--output", out, "--json")
    rig.settled(json.loads(ran.out)["task_id"])

    assert (ran.code, len(api.paid)) == (0, 1)
    assert rig.earned_since(before) == EARNED
    assert caller.spent == sum(EARNED.values()) + FEES
    saved = table(out)
    assert [row[:5] for row in saved] == table(ROWS)
    assert [row[5:] for row in saved] == [
        ["found_email", "source", "valid", "status", "error", "cost"],
        ["hello@alder.example", "finder-a", "true", "completed", "", "0,00375"],
        ["", "", "", "completed", "", "0,00675"],
        ["", "", "", "completed", "", "0,00025"],
        ["sales@maple.example", "finder-b", "true", "completed", "", "0,008"],
        ["", "", "", "", "", ""],
        ["hello@elm.example", "finder-a", "true", "completed", "", "0,00375"],
        ["sales@oak.example", "finder-b", "false", "completed", "", "0,008"],
        ["hello@alder.example", "finder-a", "true", "completed", "", "0,00"],
        ["sales@willow.example", "finder-b", "true", "completed", "", "0,008"],
    ]
