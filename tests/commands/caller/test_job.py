"""Running a command again: what is found, what is resumed, and what is bought anew."""

import json
import os
import threading
from pathlib import Path

import pytest

from tests.harness import proxy
from tests.harness.answers import (
    ACCEPTED,
    CHALLENGE,
    QUOTED,
    SALE,
    accepted,
    batch,
    page,
    showing,
)
from tests.harness.caller import eventually
from tests.harness.command import started

BUYING = (QUOTED, CHALLENGE, ACCEPTED)
LOST = [proxy.dropping] * 5
GONE = proxy.replying(404, {"error": "Gone.", "code": "task_not_found"})
LAPSED = proxy.replying(402, {"error": "It has expired.", "code": "payment_expired"})
PLAIN = ("run", "trace")
BATCH = ("run", "-f", "flow.json", "--rows", "rows.csv")


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "flow.json").write_text('{"steps": [{"agent": "feed"}]}')
    (tmp_path / "rows.csv").write_text("site\na\nb\n")


def state(word="completed", task_id="t", **more):
    return proxy.replying(200, batch(word, task_id=task_id, **more))


def bought(task_id, word="completed", total=2):
    ended = state(word, task_id, total=total)
    return QUOTED, CHALLENGE, accepted(task_id), ended, page(*"xy"[:total])


def payments(service):
    return len({seen.authorization["nonce"] for seen in service.paid})


def kept():
    return [path for path in Path(os.environ["PIPELINE_STATE_DIR"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize("ending", ["completed", "failed"])
def test_a_command_that_finished_buys_again_and_leaves_nothing_behind(typed, service, ending):
    service.script(*[*BUYING, showing(ending)] * 2)
    assert typed(*PLAIN).code == typed(*PLAIN).code
    assert (payments(service), kept()) == (2, [])


@pytest.mark.parametrize("words", [PLAIN, ("resume", "old")])
def test_a_payment_that_got_no_answer_is_sent_again_and_no_other_is_signed(typed, service, words):
    service.script(QUOTED, CHALLENGE, *LOST, ACCEPTED, showing(), showing())
    lost = typed(*words)
    assert {path.stat().st_mode & 0o077 for path in kept()} == {0}
    assert (lost.code, typed(*words).code, payments(service), kept()) == (5, 0, 1, [])


def test_a_payment_that_never_arrived_and_has_lapsed_is_replaced(typed, service):
    service.script(QUOTED, CHALLENGE, *LOST, LAPSED, *BUYING, showing())
    assert [typed(*PLAIN).code for _ in range(2)] == [5, 0]


def test_a_refused_payment_is_never_sent_again(typed, service):
    service.script(QUOTED, CHALLENGE, LAPSED)
    assert (typed(*PLAIN).code, kept()) == (2, [])


def test_a_task_that_was_lost_sight_of_is_found_for_free(typed, service):
    service.script(*BUYING, *LOST, showing(), showing())
    assert ([typed(*PLAIN).code for _ in range(2)], payments(service)) == ([5, 0], 1)


@pytest.mark.parametrize(
    ("more", "settings"),
    [
        (["--set", "a=b"], {}),
        (["--fresh"], {}),
        (["--idempotency-key", "mine"], {}),
        ([], {"PIPELINE_PRIVATE_KEY": "43" * 32}),
        ([], {"PIPELINE_URL": "{}/other"}),
    ],
)
def test_another_request_wallet_or_deployment_buys_its_own(
    typed, service, monkeypatch, more, settings
):
    service.script(*BUYING, *LOST, *BUYING, showing())
    typed(*PLAIN)
    for name, value in settings.items():
        monkeypatch.setenv(name, value.format(service.url))
    assert (typed(*PLAIN, *more).code, payments(service)) == (0, 2)


def test_a_task_that_status_has_shown_or_that_has_expired_is_bought_again(typed, service):
    service.script(*BUYING, *LOST, showing(), *BUYING, *LOST, GONE, *BUYING, showing())
    codes = [typed(*words).code for words in (PLAIN, ("status", "t"), PLAIN, PLAIN)]
    assert (codes, payments(service)) == ([5, 0, 5, 0], 3)


def test_with_nowhere_to_keep_the_order_the_key_is_given(typed, service, monkeypatch):
    monkeypatch.setenv("PIPELINE_STATE_DIR", "flow.json")
    service.script(QUOTED, CHALLENGE, *LOST)
    lost = typed(*PLAIN)
    assert f"--idempotency-key {service.paid[0].headers['idempotency-key']}" in lost.err
    assert "PIPELINE_STATE_DIR" in lost.out


@pytest.mark.parametrize("words", [PLAIN, BATCH])
def test_a_run_that_is_alive_is_left_alone_and_a_killed_one_is_taken_over(typed, service, words):
    gate, is_batch = threading.Event(), words == BATCH
    ending = [state(), state(), page("x", "y")] if is_batch else [showing(), showing()]
    beside = [] if is_batch else [*BUYING, showing()]
    hanging = proxy.then(lambda seen, forward: gate.wait(90) and forward())
    service.script(QUOTED, CHALLENGE, hanging, *beside, ACCEPTED, *ending)
    with started(*words) as process:
        eventually(lambda: service.paid)
        assert typed(*words).code == (2 if is_batch else 0)
        process.kill()
    gate.set()
    assert typed(*words).code == 0
    assert service.paid[-1].payment == service.paid[0].payment


def test_a_partial_batch_is_resumed_with_its_corrected_rows_and_a_new_budget(
    typed, service, tmp_path
):
    service.script(*bought("one", "partial"), state("partial"), *bought("two"), *bought("three"))
    first = typed(*BATCH, "--budget", "0.03")
    (tmp_path / "rows.csv").write_text("site\na\nc\n")
    codes = [first.code, typed(*BATCH, "--budget", "1").code, typed(*BATCH).code]

    _, second, third = (seen.json for seen in service.paid)
    assert (codes, "run this command again" in first.out) == ([3, 0, 0], True)
    assert (second["resume"], second["budget"], second["rows"][1]) == ("one", 10**6, {"site": "c"})
    assert "resume" not in third


def test_an_interrupted_batch_that_spent_its_budget_is_shown_and_not_given_another(typed, service):
    service.script(*BUYING, *LOST, state("partial"), state("partial"), page("x", "y"))
    assert ([typed(*BATCH).code for _ in range(2)], payments(service)) == ([5, 3], 1)


def test_the_first_rows_are_reused_by_the_whole_run(typed, service, tmp_path):
    service.script(*bought("trial", total=1), state(total=1), *bought("whole"))
    assert typed(*BATCH, "--first", "1", "-o", "out.jsonl").code == typed(*BATCH).code == 0

    trial, whole = (seen.json for seen in service.paid)
    assert (len(trial["rows"]), len(whole["rows"]), whole["resume"]) == (1, 2, "trial")
    saved = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["status"] for row in saved] == ["completed", "not_run"]


def test_a_trial_does_not_make_the_command_forget_a_larger_batch(typed, service):
    trial = bought("trial", total=1)
    service.script(*bought("big", "partial"), state("partial"), *trial, state(), *bought("whole"))
    for more in ([], ["--first", "1"], []):
        typed(*BATCH, *more)
    assert [seen.json.get("resume") for seen in service.paid] == [None, "big", "big"]


def test_a_refused_resume_still_remembers_the_batch(typed, service):
    refused = (state("partial"), QUOTED, CHALLENGE, LAPSED)
    service.script(*bought("one", "partial"), *refused, state("partial"), *bought("two"))
    assert [typed(*BATCH).code for _ in range(3)] == [3, 2, 0]
    assert service.paid[-1].json["resume"] == "one"


def test_a_batchs_table_comes_later_by_its_id_and_from_resume(typed, service, tmp_path):
    pages = page("x", next_cursor="1"), page("y", start=1)
    service.script(*bought("one", "partial"), state("partial", "one"), *pages, *bought("two"))
    typed(*BATCH)
    (tmp_path / "rows.csv").write_text("site\nb\na\n")
    typed("status", "one", "-o", "later.csv")
    typed("resume", "one", "--redo", "a, b", "-o", "resumed.csv")

    assert '"b","y","completed"' in (later := (tmp_path / "later.csv").read_text())
    assert (tmp_path / "resumed.csv").read_text() == later
    assert service.paid[-1].json["redo"] == ["a", "b"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((*BATCH, "-o", "absent/out.csv"), "can't be written"),
        ((*BATCH, "-o", "out.xlsx"), "can't be saved as .xlsx"),
        ((*BATCH, "-o", "./rows.csv"), "would replace rows.csv"),
        ((*BATCH, "--budget", "1,50"), "such as 2.50"),
        ((*PLAIN, "--budget", "5"), "--budget is for a batch"),
        ((*PLAIN, "--first", "5"), "--first is for a batch"),
    ],
)
def test_a_mistake_is_found_before_anything_is_sent(typed, service, words, cause):
    ran = typed(*words)
    assert (ran.code, cause in ran.err, service.seen) == (2, True, [])


def test_a_budget_in_a_file_does_not_raise_the_cap(typed, service, tmp_path):
    request = {"steps": [{"agent": "feed"}], "rows": [{"a": 1}], "budget": 10**8}
    (tmp_path / "flow.json").write_text(json.dumps(request))
    rows = {"total": 1, "worst_case": 1, "row_price": 1, "failing": [], "rehearsal": []}
    quote = {**SALE, "cost": 1, "steps": [], "warnings": [], "rows": rows}
    service.script(proxy.replying(200, quote), CHALLENGE)
    ran = typed("run", "-f", "flow.json", "--max-price", "0.01")
    assert (ran.code, "pass --budget 0.03" in ran.err, service.paid) == (2, True, [])
