import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import InvalidJson

TEXT = st.text(st.characters() | st.sampled_from('\\"[]{}, :/~\ud800'), max_size=8)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=15,
)
NUMBERS = st.from_regex(
    r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,4})?", fullmatch=True
)


def spelt(value, indent=None):
    return json.dumps(value, indent=indent).encode()


@given(st.dictionaries(TEXT, VALUES, max_size=4), st.sampled_from([None, 2, "\t\r"]))
def test_taking_an_object_apart_and_back_together_changes_nothing(value, indent):
    fields = rawjson.parse(spelt(value, indent)).fields
    assert json.loads(rawjson.dump(fields).decode()) == json.loads(spelt(value))


@given(VALUES)
def test_only_the_space_between_tokens_is_dropped(value):
    assert rawjson.parse(spelt(value, 3)) == json.dumps(value, separators=(",", ":")).encode()


@given(st.lists(NUMBERS, max_size=5))
def test_numbers_keep_their_spelling(numbers):
    array = rawjson.parse(f"[ {' , '.join(numbers)} ]".encode())
    assert [item.decode() for item in rawjson.children(array)] == numbers


@given(st.lists(TEXT, max_size=3), VALUES)
def test_a_pointer_finds_what_was_put_there(path, leaf):
    document = leaf
    for key in reversed(path):
        document = {key: document}
    pointer = rawjson.pointer(*json.loads(spelt(path)))
    assert rawjson.find(rawjson.parse(spelt(document)), rawjson.tokens(pointer)) == rawjson.parse(
        spelt(leaf)
    )


@given(st.text(alphabet='[]{}",:\\ 01e-.tn\0\1', max_size=12))
def test_we_accept_exactly_what_the_standard_parser_does(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(InvalidJson):
            rawjson.parse(text.encode())
    else:
        assert json.loads(rawjson.parse(text.encode())) == expected


@pytest.mark.parametrize("text", [b"NaN", b"[-Infinity]", b'"\xff"', b"{} {}", b""])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(InvalidJson):
        rawjson.parse(text)


def test_nesting_is_limited_and_brackets_in_strings_do_not_count():
    assert rawjson.parse(b"[" * 100 + b'"\\\\\\"[[[["' + b"]" * 100)
    with pytest.raises(InvalidJson, match="100 levels"):
        rawjson.parse(b'["\\\\",' + b"[" * 100 + b"]" * 101)


@pytest.mark.parametrize("token", ["2", "-", "01", "-1", "x", "9" * 30])
def test_an_array_has_nothing_at_a_bad_index(token):
    assert rawjson.find(rawjson.parse(b"[1,2]"), [token]) is None


def test_the_canonical_form_ignores_order_and_escapes_but_not_values():
    def canonical(text):
        return rawjson.canonical(rawjson.parse(text.encode()))

    assert canonical('{"a":1,"b":"é"}') == canonical('{"b":"\\u00e9", "a":1}')
    assert canonical('{"a":1}') != canonical('{"a":"1"}')
    assert canonical("0.1") != canonical("0.10000000000000000001")


@pytest.mark.parametrize("items", [[], [0], [[], {}, "", 10]])
def test_each_item_is_found_and_found_again_without_another_scan(items):
    document = rawjson.dump({"a": items})
    found = [rawjson.find(document, ["a", str(index)]) for index in range(len(items) + 1)]

    assert found == [*map(rawjson.dump, items), None]
    assert all(rawjson.find(document, ["a", str(i)]) is item for i, item in enumerate(found))


def test_a_name_is_read_the_same_whether_it_is_escaped_or_not():
    document = rawjson.parse('{"é":1,"\\u00e8":2,"Ã©":3,"\\u00e0ü":4,"a":5}'.encode())
    assert document.fields == {"é": b"1", "è": b"2", "Ã©": b"3", "àü": b"4", "a": b"5"}
