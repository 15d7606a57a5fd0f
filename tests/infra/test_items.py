"""Items on their way to DynamoDB and back."""

import pytest

from pipeline_core.infra.items import decode, encode


@pytest.mark.parametrize("value", ["é", b"\xff", 0, 10**30, -250, True, {"x"}])
def test_an_attribute_is_read_as_it_was_written(value):
    read = decode(encode({"a": value}))["a"]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("stored", [{"N": "1.5"}, {"M": {"a": {"L": [{"N": "1"}]}}}])
def test_an_attribute_of_a_later_release_is_written_back_unchanged(stored):
    assert encode(decode({"a": stored})) == {"a": stored}
