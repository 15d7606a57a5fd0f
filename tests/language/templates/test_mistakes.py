"""What is refused before payment, and the correction that comes with it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_core.language.templates import BadTemplate, Template, UnknownRoot
from pipeline_core.protocol import rawjson

ROOTS = ("payload", "a", "feed_a", "2nd", "News")
CHOICES = "Begin with one of: 2nd, News, a, feed_a, payload."
PIECES = [
    *[
        "a",
        "b",
        "payload",
        "length(",
        "map(",
        "sort_by(",
        "merge(",
        "true",
        "0",
        "-1",
        "`1`",
        "'x'",
        '"a"',
        "`{`",
        "{{",
        "}}",
        "{a:",
        "[?",
        "[]",
        "[*]",
    ],
    *["||", "&&", "==", "<=", "é", "�", "\\u007b"],
    *".,:()[]{}*@&|!<=-+$?'\"`\\ \n\0“²",
]


def refusal(document):
    with pytest.raises(BadTemplate) as caught:
        Template.compile(rawjson.dump(document), ROOTS)
    return caught.value


def test_refusal_gives_the_place_the_expression_and_the_character():
    error = refusal({"a": [1, {"b": 2}], "pair": [{}, {"base": "{{ a }} and {{ a.p > 100 }}"}]})
    assert (error.place, error.expression) == (".pair[1].base", "a.p > 100")
    assert str(error) == (
        "has {{ a.p > 100 }}, which has bad syntax at character 7. "
        "Put a number in backticks: `100`."
    )


@pytest.mark.parametrize(
    ("expression", "correction"),
    [
        ("a.p >= -100.5", "backticks: `-100.5`."),
        ("a.p > .5", "backticks: `0.5`."),
        ("a.p > 1,000", "backticks: `1000`."),
        ("add(1,000)", "backticks: `1`."),
        ("a[?p > 1e3]", "backticks: `1e3`."),
        ("a.p == True", "backticks: `true`."),
        ("a.p != None", "backticks: `null`."),
        ("a.p * `2`", "write multiply(a, b)."),
        ("a.p / a.q", "write divide(a, b)."),
        ("a.p - 1", "write subtract(a, b)."),
        ("a.p + a.q", "write add(a, b). To join text, put templates side by side."),
        ("a.p = 'x'", "Write == for =."),
        ("a.p === 'x'", "Write == for ===."),
        ("a.p !== 'x'", "Write != for !==."),
        ("a.p <> 'x'", "Write != for <>."),
        ("a.p => `1`", "Write >= for =>."),
        ("a.p =< `1`", "Write <= for =<."),
        ("a.p ?? 'x'", "Write || for ??."),
        ("a?.p", "Write . for ?.."),
        ("a.p & a.q", "Write && for &."),
        ("a.p AND a.q", "Write && for and."),
        ("a.p or a.q", "Write || for or."),
        ("not a.p", "Write ! for not."),
        ("a.p ? 'x' : 'y'", "condition && a || b."),
        ("$payload.x", f"Leave out the $. {CHOICES}"),
        (".payload.x", f"Leave out the first dot. {CHOICES}"),
        ("feed-a.price", "write feed_a."),
        ("a.content-type", '"content-type", or use subtract(a, b).'),
        ("2nd.x", 'in double quotes: "2nd".'),
        ("a.24h", 'in double quotes: "24h".'),
        ("a.précio", 'in double quotes: "précio".'),
        ("a.rows.0", "in brackets: [0]."),
        ("a['unit price']", 'after a dot: ."unit price".'),
        ('a["p"]', 'after a dot: ."p".'),
        ("a[p > `1`]", "as in [?price > `1`]."),
        ("{'p': a.p}", "as in {price: a.price}."),
        ("a.p == “x”", "straight quotes: 'text'."),
        ('a.p == "x"', "single quotes: 'x'. For the field, write @.\"x\"."),
        ('split(a.p, " ")', "single quotes: ' '. For the field, write @.\" \"."),
        ('join(", ", a.p)', "single quotes: ', '."),
        ("`abc`", "single quotes, as in 'text'."),
        ("a.p == 'x", "Close it with another."),
        ("a.rows | length > `1`", "Write length(@). For the field, write @.length."),
        ("a.p.split(',')", "It takes 2. The value goes inside, as the first."),
        ("a[", "close its brackets."),
        ("a[::0]", "Leave the step out."),
        ("a[:1 2]", "backticks: `2`."),
        ("a b", 'does not expect "b" there.'),
        ("", "write {{ '{{' }} for a literal {{."),
        ("medain(a.p)", 'Did you mean "median"?'),
        ("zzz(a.p)", "truncate, type, values, zip."),
        ("median(a.p, a.q)", "Put the values in an array: median([a, b])."),
        ("merge()", "It takes 1 or more."),
        ("sort_by(a.p, q)", "as in &price."),
        ("length(&a)", "Leave out the &."),
        ("&a", "the _by functions take one."),
        *((root, CHOICES) for root in ("*", "@", "*.p", "@.a", "[0]", "[]", "[?p]", "keys(@)")),
    ],
)
def test_mistake_comes_with_its_correction(expression, correction):
    assert str(refusal(f"{{{{ {expression} }}}}")).endswith(correction)


@pytest.mark.parametrize(
    ("expression", "root", "correction"),
    [
        ("paylod.x", "paylod", 'Did you mean "payload"?'),
        ("news.x", "news", 'Did you mean "News"?'),
        ('"feed-a".p', "feed-a", 'Did you mean "feed_a"?'),
        ("steps.a.p", "steps", 'Leave out "steps."'),
        ("item.url", "item", "for_each"),
        ("a || not_null([{x: zzz}])", "zzz", CHOICES),
    ],
)
def test_unknown_root_is_named(expression, root, correction):
    error = refusal(f"{{{{ {expression} }}}}")
    assert (type(error), error.root) == (UnknownRoot, root)
    assert correction in str(error)


@pytest.mark.parametrize(
    "expression",
    [
        '"2nd".x',
        'a."précio"',
        'a[?p == @."x"]',
        "a.true",
        "a.length",
        "a | @.type",
        "a | keys[0]",
        "a | length(@)",
    ],
)
def test_corrected_expression_is_accepted(expression):
    assert Template.compile(rawjson.dump(f"{{{{ {expression} }}}}"), ROOTS).whole


@pytest.mark.parametrize("text", ["{{ a", "{{ a }", "{{ {x: a }}", "{{ a }} {{"])
def test_template_that_is_left_open_is_refused(text):
    assert "End it with }}" in str(refusal(text))


def test_template_in_a_key_is_refused_rather_than_sent_as_it_is():
    error = refusal({"rates": {"{{ a.symbol }}": 1}})
    assert error.place == '.rates["{{ a.symbol }}"]'
    assert "Only values are filled" in str(error)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(), st.booleans())
def test_any_text_gives_a_template_or_a_short_printable_refusal(text, enclosed):
    document = rawjson.dump({"x": f"{{{{{text}}}}}" if enclosed else text})
    try:
        outcome = Template.compile(document, ROOTS)
    except BadTemplate as error:
        outcome = error
    if isinstance(outcome, Template):
        assert outcome.roots <= set(ROOTS)
    else:
        assert outcome.place == ".x"
        assert str(outcome).isprintable()
        assert len(str(outcome)) < 600
