import pytest

from pipeline_core.batches import rows as row_store
from pipeline_core.protocol.signing import KeySigner
from tests.harness.batches import ROW, WORKFLOW_FEE, batch, numbered, rows_of, step


def test_a_quote_shows_the_worst_case_the_failing_rows_and_a_rehearsal(world):
    rows = [{"other": 0}, *numbered(1, 2, 3, 4)]
    quote = world.quote(batch(rows=rows, budget=6000, mocks={"a": {"ok": 1}})).json
    assert (quote["price"], quote["rows"]["worst_case"]) == (6000, WORKFLOW_FEE + 4 * ROW)
    assert [row["index"] for row in quote["rows"]["failing"]] == [0]
    shown = [(r["index"], r["steps"][0]["input"], r["output"]) for r in quote["rows"]["rehearsal"]]
    assert shown == [(n, {"n": n}, {"ok": 1}) for n in (1, 2, 3)]
    assert "1 of the 5 rows will fail" in quote["warnings"][0]


def test_each_row_is_priced_for_its_own_items(world):
    steps = [step(for_each="{{ payload.n }}", input={"n": "{{ item }}"})]
    status = world.run(batch(steps=steps, rows=numbered([1], [2, 3, 4])))
    assert status["payment"]["amount"] == world.spent == WORKFLOW_FEE + 2 * 250 + 4 * 1250
    assert rows_of(world, status)[1]["output"] == numbered(2, 3, 4)


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"rows": []}, "invalid_request", "non-empty array"),
        ({"rows": [{"n": 1}, "two"]}, "invalid_request", "rows[1]"),
        ({"rows": [{}] * 10_001}, "invalid_request", "10,000"),
        ({"budget": WORKFLOW_FEE + ROW - 1}, "budget_too_low", "4500 base units"),
        ({"rows": [{" N ": 1}]}, "missing_column", 'The nearest is "N", which differs'),
        ({"rows": [{"site": 1}]}, "missing_column", 'The rows have "site"'),
        ({"concurrency": 51}, "invalid_request", "concurrency"),
        ({"workflow": None, "pipeline": ["a"]}, "invalid_request", '"workflow"'),
        ({"rows": None, "payload": {"n": 1}, "budget": 9000}, "invalid_request", "without rows"),
        ({"keep_seconds": 8 * 86400}, "invalid_request", "604800"),
        ({"redo": ["a"]}, "invalid_request", "without resume"),
    ],
)
def test_a_mistake_is_refused_before_any_payment(world, change, code, words):
    refusal = world.post(batch() | change)
    assert (refusal.status, refusal.json["code"]) == (400, code)
    assert words in refusal.json["error"]


def test_a_batch_over_the_cap_needs_a_budget(world):
    world.deploy(MaxBatchCost=7000)
    assert world.quote(batch(3)).json["code"] == "cost_cap_exceeded"
    assert world.quote(batch(3, budget=7000)).json["price"] == 7000


def test_a_resume_tells_a_stranger_nothing_of_the_rows(world):
    first = world.run(batch(rows=[{"n": "secret"}, {"secret": 1}]))["task_id"]
    assert "secret" not in world.quote({"resume": first}).text
    stranger = KeySigner(b"\3" * 32)
    world.token.balances[stranger.address.lower()] = 10**6
    refusal = world.post({"resume": first}, world.sign({"resume": first}, payer=stranger))
    assert refusal.json["code"] == "not_your_task"


def test_a_task_without_rows_cannot_be_resumed_with_some(world):
    first = world.run(batch(rows=None, payload={"n": 1}))["task_id"]
    assert "had no rows" in world.post(batch(resume=first)).json["error"]


def test_rows_of_one_shape_are_each_priced_when_their_values_decide_the_calls(world, monkeypatch):
    monkeypatch.setattr(row_store, "_CHECKED_ONE_BY_ONE", 1)
    steps = [step(for_each="{{ payload.n[?@ > `5`] }}", input={"n": "{{ item }}"})]
    assert world.run(batch(steps=steps, rows=numbered([1, 2], [6, 7])))["status"] == "completed"


def test_a_good_row_runs_after_more_bad_ones_than_a_quote_can_check(world, monkeypatch):
    monkeypatch.setattr(row_store, "_CHECKED_ONE_BY_ONE", 1)
    monkeypatch.setattr(row_store, "MOST_CHECKED", 3)
    status = world.run(batch(rows=[*({"other": n} for n in range(4)), {"n": 1}]))
    assert [row["status"] for row in rows_of(world, status)] == ["failed"] * 4 + ["completed"]
    assert world.spent == WORKFLOW_FEE + ROW


@pytest.mark.parametrize("column", ["\ufeffcafé", "cafe\u0301", "CAFÉ\u00a0"])
def test_a_column_that_only_looks_like_the_one_that_is_read_is_a_mistake(world, column):
    steps = [step(**{"if": '{{ payload."café" }}'})]
    refusal = world.quote(batch(steps=steps, rows=[{"n": 1, column: 1}]))
    assert refusal.json.get("code") == "missing_column"


def test_rows_keep_their_text_and_digits(world):
    rows = numbered("東京", "01001", 10**40, 10**40 + 1, "\udc00")
    status = world.run(batch(rows=[*rows, {}], payload={"n": "none"}))
    assert [row["output"] for row in rows_of(world, status)] == [*rows, {"n": "none"}]


def test_a_large_payload_is_checked_with_only_a_few_rows(world, monkeypatch):
    monkeypatch.setattr(row_store, "_MOST_CHECKED_BYTES", 3000)
    rows = [{"n": 0}, *({"other": n} for n in range(9))]
    quote = world.quote(batch(rows=rows, payload={"text": "x" * 900})).json
    assert len(quote["rows"]["failing"]) == 2


def test_a_rehearsal_without_mocks_predicts_no_output(world):
    [row] = world.quote(batch(1, [step(optional=True)])).json["rows"]["rehearsal"]
    assert (row["steps"][0]["input"], "output" in row) == ({"n": 0}, False)
