"""Expressions built to take too long or too much memory, and ordinary work that must fit."""

import json
import resource

import pytest

from pipeline_core.language.templates import (
    BadTemplate,
    Evaluator,
    OverBudget,
    Template,
    TemplateFailure,
    budget,
)
from pipeline_core.protocol import rawjson

DOUBLED = "payload" + " | [@, @]" * 50
ROWS = [{"hash": f"0x{n:064x}", "to": f"0x{n:040x}", "n": n * 7 % 10_000} for n in range(10_000)]
TEN_THOUSAND_ROWS = rawjson.parse(json.dumps(ROWS).encode())
LONG_TEXT = rawjson.dump("a" * 4_000_000)


def fill(document, payload=None, evaluator=None):
    template = Template.compile(rawjson.dump(document), ["payload"])
    values = {"payload": payload or rawjson.dump(["ab", 2])}
    return (evaluator or Evaluator()).fill(template, values, refuse_null=False)


def braced(expression):
    return f"{{{{ {expression} }}}}"


def repeated(expression, times=100):
    return braced(f"length([{', '.join([expression] * times)}])")


@pytest.fixture
def small_budget(monkeypatch):
    """Running out takes the same path, and a fortieth of the time."""
    monkeypatch.setattr(budget, "UNITS", 20_000)


@pytest.mark.parametrize(
    "expression",
    [
        DOUBLED,
        "payload" + " | [@, @][]" * 50,
        "payload[0]" + " | join('', [@, @])" * 50,
        "payload" + " | to_string([@, @])" * 50,
    ],
    ids=["shared parts", "array", "string", "escapes"],
)
def test_value_that_keeps_doubling_runs_out_of_budget(expression):
    with pytest.raises(OverBudget) as caught:
        fill({"x": braced(expression)})
    assert caught.value.place == ".x"


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize(
    "walk", ["@ == @", "contains(@, @[0])", "to_string(@)", "@" + "[*]" * 28, "@" + "[]" * 28]
)
def test_walking_a_value_made_of_shared_parts_is_paid_for(walk):
    with pytest.raises(OverBudget):
        fill(braced(f"{DOUBLED} | type({walk})"))


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize(
    ("payload", "expression"),
    [
        *(
            (list(range(1000)), expression)
            for expression in (
                *(
                    f"{name}(@)"
                    for name in ["sum", "avg", "median", "sort", "max", "min", "reverse"]
                ),
                *("@[*]", "@[]", "@[1:]", "@[?`true`]", "@ == @", "map(&@, @)", "max_by(@, &@)"),
                *("contains(@, 'x')", "truncate(@, `999`)", "to_string(@)"),
            )
        ),
        *(
            ({str(n): n for n in range(1000)}, expression)
            for expression in ("keys(@)", "values(@)", "@.*", "merge(@)", "@ == @")
        ),
        *(
            ("1" * 9 + " " * 20_000, expression)
            for expression in (
                *("reverse(@)", "split(@, 'x')", "contains(@, 'x')", "@ < @"),
                *("starts_with(@, @)", "join('', [@, @])", "from_json(@)", "to_number(@)"),
            )
        ),
    ],
    ids=lambda one: one[:20] if isinstance(one, str) else type(one).__name__,
)
def test_every_pass_over_a_value_is_paid_for_by_its_size(payload, expression):
    once, often = (braced(f"payload | length([{', '.join([expression] * n)}])") for n in (1, 200))
    assert fill(once, rawjson.dump(payload)) == b"1"
    with pytest.raises(OverBudget):
        fill(often, rawjson.dump(payload))


@pytest.mark.parametrize(
    ("document", "payload"),
    [
        (["{{ payload }}"] * 3, LONG_TEXT),
        ("{{ payload }}" * 3, LONG_TEXT),
        ("{{ [payload, payload, payload] }}", LONG_TEXT),
        ("{{ join(payload, split('abcdefgh', '')) }}", LONG_TEXT),
        ("{{ split(payload, '') }}", LONG_TEXT),
        (repeated("reverse(payload)"), LONG_TEXT),
        ("{{ length(payload) }}", rawjson.Json(b"[" + b"[]," * 1_300_000 + b"1]")),
    ],
    ids=range(7),
)
def test_four_megabytes_cannot_be_multiplied(document, payload):
    with pytest.raises(OverBudget):
        fill(document, payload)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (braced("payload[1]" + " | multiply(@, @)" * 50), "1000 digits"),
        (braced("add(`1e999999999`, `1`)"), "1000 digits"),
        (braced("payload" + " | [[[@]]]" * 40), "nested deeper"),
        (braced(f"from_json('{'[' * 7000}')"), "nested deeper"),
    ],
    ids=range(4),
)
def test_numbers_and_nesting_cannot_grow_without_end(document, words):
    with pytest.raises(TemplateFailure, match=words):
        fill(document)


@pytest.mark.parametrize("text", ["{{ payload }}", "{{ payload[:] }}"])
def test_document_and_value_together_stay_within_the_nesting_limit(text):
    payload = rawjson.parse(b"[" * 99 + b"]" * 99)
    assert fill([text], payload) == b"[" * 100 + b"]" * 100
    with pytest.raises(TemplateFailure, match="nested deeper"):
        fill([[text]], payload)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        *(
            (braced(expression), "nests deeper")
            for expression in (
                "(" * 3000 + "payload" + ")" * 3000,
                "!" * 7000 + "payload",
                "[" * 7000,
                "payload" + "[*]" * 2000,
                "payload" + "[]" * 2000,
                "payload" + "|a" * 3000,
            )
        ),
        (braced(f"`{'[' * 7000}`"), "nested deeper"),
        (braced(f"payload[{'9' * 5000}]"), "bad syntax"),
        (braced("payload" + ".a" * 5000), "8,000 characters"),
        ("{{" * 2_000_000, "8,000 characters"),
        ("{{ payload }}" * 2000, "16,000 characters"),
        ([0] * 50_000 + ["{{ payload }}"], "Move the data to the payload"),
    ],
    ids=range(12),
)
def test_oversized_template_is_refused_before_payment(document, words):
    with pytest.raises(BadTemplate, match=words):
        Template.compile(rawjson.dump(document), ["payload"])


@pytest.mark.usefixtures("small_budget")
def test_one_budget_covers_all_that_an_evaluator_fills():
    evaluator, payload = Evaluator(), rawjson.dump(list(range(4000)))
    assert fill("{{ sum(payload) }}", payload, evaluator) == b"7998000"
    with pytest.raises(OverBudget):
        fill("{{ sum(payload) }}", payload, evaluator)


def test_no_depth_of_recursion_makes_each_step_map_new_memory():
    template = Template.compile(rawjson.dump("{{ payload[*].[@] }}"), ["payload"])
    values = {"payload": rawjson.dump([1] * 200)}

    def page_faults(depth):
        if depth:
            return page_faults(depth - 1)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        Evaluator().fill(template, values, refuse_null=False)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    # The least of two, since another thread may be at work.
    assert max(min(page_faults(depth), page_faults(depth)) for depth in range(200)) < 100


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("payload", ROWS),
        ("payload[?n >= `10`].hash", [row["hash"] for row in ROWS if row["n"] >= 10]),
        ("sort_by(payload, &n)", sorted(ROWS, key=lambda row: row["n"])),
        ("payload[*].[to, multiply(n, `1.5`)]", [[row["to"], row["n"] * 1.5] for row in ROWS]),
        ("median(payload[*].n)", 4999.5),
    ],
    ids=range(5),
)
def test_ordinary_work_on_ten_thousand_rows_fits(expression, result):
    assert json.loads(fill({"x": braced(expression)}, TEN_THOUSAND_ROWS)) == {"x": result}


def test_four_megabytes_of_rows_can_be_sliced_and_sent_on():
    rows = [row | {"from": row["to"], "value": "1000000"} for row in (ROWS * 2)[:18_000]]
    payload = rawjson.Json(json.dumps({"rows": rows}, separators=",:").encode())
    assert json.loads(fill({"x": "{{ payload.rows[1:] }}"}, payload)) == {"x": rows[1:]}


def test_large_payload_is_read_once_for_a_hundred_items():
    evaluator, payload = Evaluator(), rawjson.dump({"text": LONG_TEXT, "symbol": "ETH"})
    assert {fill("{{ payload.symbol }}", payload, evaluator) for _ in range(100)} == {b'"ETH"'}
