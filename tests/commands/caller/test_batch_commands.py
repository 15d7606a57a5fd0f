"""The command's batches, against the real service's logic."""

import json
import re
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.harness import proxy
from tests.harness.batches import ROW, WORKFLOW_FEE, step

JOB = ("-f", "flow.json", "--rows", "rows.csv")


@pytest.fixture(autouse=True)
def _served(typed, service, world, monkeypatch, tmp_path):
    def serve(seen, forward):
        url = urlsplit(seen.path)
        match url.path.split("/")[3:]:
            case ["quote"]:
                answer = world.quote(seen.json)
            case ["invoke"]:
                answer = world.post(seen.body, **seen.headers)
                world.work()
            case ["status", task_id]:
                answer = world.poll(task_id)
            case ["rows", task_id]:
                answer = world.rows(task_id, **dict(parse_qsl(url.query)))
        return proxy.replying(answer.status, answer.json, answer.headers)(seen, forward)

    service.behave, world.clock.time = serve, time.time()  # the purse signs by the real clock
    monkeypatch.setenv("PIPELINE_PRIVATE_KEY", "02" * 32)
    (tmp_path / "flow.json").write_text(json.dumps({"steps": [step()]}))
    (tmp_path / "rows.csv").write_text("n\nx\n\ny\nz\n")


def test_a_quote_names_rows_as_the_file_does(typed, tmp_path):
    assert re.search(r'Rehearsal of line 4\n +a +{"n":"y"}', typed("quote", *JOB).out)
    (tmp_path / "rows.csv").write_text('[{"n": 1}, {"other": 2}]')
    assert "Sure to fail, at no cost\n  row 2" in typed("quote", *JOB).out


def test_a_trial_a_short_budget_and_the_rest_buy_each_row_once(typed, world, tmp_path):
    runs = [["--first", "1"], ["--budget", "0.0045"], ["--output", "out.jsonl"]]
    _, short, _ = ran = [typed("run", *JOB, *more) for more in runs]

    assert [one.code for one in ran] == [0, 3, 0]
    assert "2/3 rows, 1 not run, 0.0045 USDC spent" in short.out
    assert "kept 0.0045 (0.001 for agents, 0.0035 in fees)" in short.out
    assert world.spent == 3 * (WORKFLOW_FEE + ROW)
    saved = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [(row["n"], row["n_2"], row["cost"]) for row in saved] == [
        ("x", "x", 0),
        ("y", "y", 0),
        ("z", "z", ROW),
    ]
