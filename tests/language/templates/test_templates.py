"""What a template means: its roots, its types, its functions and its numbers."""

import json
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline_core.language.templates import Evaluator, NullValue, Template, TemplateFailure
from pipeline_core.protocol import rawjson

ROOTS = ("payload", "item", "a", "b", "skipped")
PAYLOAD = r"""{
  "symbol": "ETH", "price": 4100.50, "yes": true, "nothing": null, "said": "a \"b\"\n\u00e9🎉",
  "pair": {"base": "ETH", "sizes": [1.0, 2e3]},
  "rows": [{"id": "x", "n": 10}, {"id": "y", "n": 9.50}, {"id": "z"}]
}"""
SPELLINGS = st.builds(
    "{}{}{}".format,
    st.integers(-(10**40), 10**40) | st.just("-0"),
    st.just("") | st.builds(".{:03}".format, st.integers(0, 10**40)),
    st.sampled_from(["", "e0", "E+07", "e-30", "e99"]),
)


def compiled(document):
    return Template.compile(rawjson.dump(document), ROOTS)


def fill(document, payload=PAYLOAD, refuse_null=False, **outputs):
    texts = outputs | {"payload": payload}
    values = {name: rawjson.parse(text.encode()) for name, text in texts.items()}
    return Evaluator().fill(compiled(document), values, refuse_null=refuse_null).decode()


def value(expression, payload=PAYLOAD):
    return fill(f"{{{{ {expression} }}}}", payload)


def test_roots_are_the_payload_earlier_steps_and_the_item():
    document = {"x": [{"y": "{{ payload.symbol }}"}, "{{a.price}}"], "z": "{{ item }}", "n": 1}
    filled = fill(document, a='{"price":2}', item="[3]")
    assert filled == '{"x":[{"y":"ETH"},2],"z":[3],"n":1}'


@pytest.mark.parametrize(
    ("field", "alone", "in_text"),
    [
        ("symbol", '"ETH"', "ETH"),
        ("price", "4100.50", "4100.50"),
        ("yes", "true", "true"),
        ("said", r'"a \"b\"\n\u00e9🎉"', 'a "b"\né🎉'),
        ("pair", '{"base":"ETH","sizes":[1.0,2e3]}', '{"base":"ETH","sizes":[1.0,2e3]}'),
        ("rows[*].id", '["x","y","z"]', '["x","y","z"]'),
    ],
)
def test_value_keeps_its_type_alone_and_is_written_as_json_within_text(field, alone, in_text):
    assert value(f"payload.{field}") == alone
    assert json.loads(fill(f'"{{{{ payload.{field} }}}}"\\')) == f'"{in_text}"\\'


@pytest.mark.parametrize(
    ("document", "whole", "filled"),
    [
        ("{{ payload.price }}", True, "4100.50"),
        (" {{\n payload.price\n}}\n", True, "4100.50"),
        ("{{ payload.price }}{{ payload.price }}", False, '"4100.504100.50"'),
        ("${{ payload.price }}", False, '"$4100.50"'),
        (["{{ payload.price }}"], False, "[4100.50]"),
        ("plain }} {", False, '"plain }} {"'),
        ("{{ '{{' }} x }}", False, '"{{ x }}"'),
        ("{{ '}}' }}", True, '"}}"'),
        ("{{{p: {q: payload.price}}}}", True, '{"p":{"q":4100.50}}'),
        ('{{ `{"p": {"q": 1.0}}` }}', True, '{"p":{"q":1.0}}'),
        ('{"p":{{ payload.price }}}', False, r'"{\"p\":4100.50}"'),
    ],
)
def test_template_ends_at_its_own_braces(document, whole, filled):
    template = compiled(document)
    assert (template.whole, fill(document)) == (whole, filled)
    assert json.loads(template.source) == document


def test_escaped_braces_open_a_template_and_the_rest_of_the_document_keeps_its_spelling():
    template = Template.compile(rawjson.parse(rb'[1.10, "\u00e9", "\u007b\u007B a }}"]'), ROOTS)
    filled = Evaluator().fill(template, {"a": rawjson.dump(7)}, refuse_null=True)
    assert filled == rb'[1.10,"\u00e9",7]'


@pytest.mark.parametrize(
    "expression",
    ["skipped", "skipped.x[0]", "skipped[*].x", "add(skipped.x, `1`)", "split(skipped.x, ',')"],
)
def test_skipped_step_is_null_and_so_is_what_follows_from_it(expression):
    assert value(expression) == fill(f"{{{{ {expression} }}}}", skipped="null") == "null"


@pytest.mark.parametrize("text", ["{{ payload.nothing }}", "at {{ payload.nothing }}."])
def test_null_in_an_input_is_refused_and_named(text):
    with pytest.raises(NullValue) as caught:
        fill({"ok": "{{ payload.yes }}", "pair": [0, {"a b": text}]}, refuse_null=True)
    assert (caught.value.place, caught.value.expression) == ('.pair[1]["a b"]', "payload.nothing")
    assert str(caught.value).startswith("has {{ payload.nothing }}, which gives null")


def test_only_a_template_that_is_itself_null_is_refused():
    document = [None, "{{ [skipped] }}", "{{ `false` }}", "{{ skipped || '' }}"]
    assert fill(document, refuse_null=True) == '[null,[null],false,""]'


def test_braces_in_a_payload_or_an_output_are_data():
    document = ["{{ payload }}", "<{{ a }}>", "{{ from_json(to_string([a])) }}"]
    filled = fill(document, '"{{ a }}"', a='"{{ payload }}"')
    assert json.loads(filled) == ["{{ a }}", "<{{ payload }}>", ["{{ payload }}"]]


def test_half_a_surrogate_pair_passes_through():
    document = ["\ud83c {{ payload }}", "{{ truncate(payload, `1`) }}", "{{ '\ud83c' }}"]
    assert json.loads(fill(document, r'"\ud83d!"')) == ["\ud83c \ud83d!", "\ud83d", "\ud83c"]


def test_one_evaluator_does_not_confuse_one_item_with_the_next():
    evaluator, template = Evaluator(), compiled("{{ add(item.n, `1`) }}")
    items = ({"item": rawjson.dump({"n": n})} for n in range(50))
    filled = [int(evaluator.fill(template, item, refuse_null=True)) for item in items]
    assert filled == list(range(1, 51))


@pytest.mark.parametrize(
    ("expression", "paths"),
    [
        ("a.rows[0].id", ["a/rows/0/id"]),
        ("a.rows[-1].id", ["a/rows"]),
        ("a.rows[?@.b > `1`].item", ["a/rows"]),
        ("a | x", ["a/x"]),
        ("a.x | length(b.y)", ["a/x", "b/y"]),
        ("a.rows[?x == item.x]", ["a/rows", "item/x"]),
        ("a.{x: y}", ["a"]),
        ("sort_by(a.rows, &x)", ["a/rows"]),
        ("median([a.price, b.price]) > payload.limit", ["a/price", "b/price", "payload/limit"]),
        ("{x: !a, y: b.*.z || item[:2]}", ["a", "b", "item"]),
        ("'a' | x", []),
    ],
)
def test_template_knows_what_it_reads(expression, paths):
    template = compiled({"x": f"{{{{ {expression} }}}}"})
    assert sorted(map("/".join, template.references)) == paths
    assert template.roots == {path.split("/")[0] for path in paths}


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("median(`[3, null, 1.50, 2.0]`)", "2.0"),
        ("median([`4100.01`, skipped.price, `4101.53`])", "4100.77"),
        ('median(`["10", 9, "11"]`)', "10"),
        ("median([skipped])", "null"),
        ("add(`0.1`, `0.2`)", "0.3"),
        ("add(`0.1`, `0.2`) == `0.30`", "true"),
        ("add(' 1.5 ', '+1e2')", "101.5"),
        ("subtract(`1.10`, `1.1`)", "0"),
        ("multiply(`1.1`, `1.1`)", "1.21"),
        ("multiply(`-1`, `0`)", "0"),
        ("multiply(`1e18`, `4100.5`)", "4100500000000000000000"),
        ("divide(`1`, `8`)", "0.125"),
        ("divide(`2`, `3`)", "0." + "6" * 33 + "7"),
        ("sum(`[0.1, 0.1, 0.1]`)", "0.3"),
        ("avg(`[0.1, 0.2]`)", "0.15"),
        ("[ceil(`-1.5`), floor(`-1.5`), abs(`-1.50`)]", "[-1,-2,1.5]"),
        ("`9007199254740993` > `9007199254740992`", "true"),
        ("`9007199254740993` == `9007199254740992`", "false"),
        ("['10' > '9', '10' > `9`, 'b' > 'a', skipped > `1`]", "[true,true,true,null]"),
        ("[`2` == `true`, `[]` == `false`, `null` == '']", "[false,false,false]"),
        ("[to_number('1.50'), to_number('007'), to_number('NaN')]", "[1.50,7,null]"),
        ("sort_by(payload.rows[?n], &n)[*].n", "[9.50,10]"),
        ("split('a, b,', ',')", '["a"," b",""]'),
        ("split('é🎉', '')", '["é","🎉"]'),
        ("[truncate('é🎉x', `2`), truncate('ab', `1e99`)]", '["é🎉","ab"]'),
        ("truncate(payload.rows, `1`)", '[{"id":"x","n":10}]'),
        ("from_json('{\"p\": [1.50]}').p[0]", "1.50"),
    ],
)
def test_functions_and_comparisons_are_exact(expression, result):
    assert value(expression) == result


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("divide(`1`, `0.0`)", "divides by zero"),
        ("add(payload.symbol, `1`)", "a string that is not numeric"),
        ("add(payload.yes, `1`)", "a number or a string as argument 1 of add(), not a boolean"),
        ("median([payload.pair])", "got an object"),
        ("sum([skipped])", "got null"),
        ("add(`1e2000`, `1`)", "more than 1000 digits"),
        ("`1e99999999999999999999` > `1`", "exponent is too large"),
        ("payload.symbol > `1`", "a string that is not numeric"),
        ("sort(payload.rows)", "got an object"),
        ("join(',', payload.rows[*].n)", "to_string() makes one"),
        ("truncate('abc', `-1`)", "a whole number"),
        ("truncate('abc', `1.5`)", "a whole number"),
        ("from_json(payload.symbol)", "is not valid JSON"),
        ("from_json('NaN')", "is not valid JSON"),
        ("length(skipped)", "not null"),
    ],
)
def test_failure_says_why_and_quotes_no_data(expression, words):
    with pytest.raises(TemplateFailure) as caught:
        value(expression)
    assert str(caught.value).startswith(f"has {{{{ {expression} }}}}, which ")
    assert words in str(caught.value)
    assert "ETH" not in str(caught.value)


@given(SPELLINGS)
@example("7" * 5000)
def test_number_passes_through_digit_for_digit(number):
    ways = "[payload.n, values(payload)[0], max([payload.n]), median([payload.n]), "
    ways += f"`{number}`, from_json(to_string(payload)).n, to_number(to_string(payload.n))]"
    filled = fill([f"{{{{ {ways} }}}}", "{{ payload.n }}!"], f'{{"n":{number}}}')
    assert filled == f'[[{",".join([number] * 7)}],"{number}!"]'


@given(SPELLINGS, SPELLINGS)
def test_arithmetic_agrees_with_fractions(left, right):
    x, y = Fraction(left), Fraction(right)
    calls = "add(@[0], @[1]), subtract(@[0], @[1]), multiply(@[0], @[1]), median(@)"
    filled = value(f"payload | [{calls}]", f"[{left},{right}]")
    assert json.loads(filled, parse_float=Fraction) == [x + y, x - y, x * y, (x + y) / 2]
    if y:
        assert abs(Fraction(value(f"divide(`{left}`, `{right}`)")) - x / y) <= abs(x / y) / 10**33
