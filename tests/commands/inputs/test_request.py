"""From files and options to a request's JSON. No service is needed."""

import io
import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from distill_pipeline.bodies import write_body
from distill_pipeline.cli.agents.registry import read_entries
from distill_pipeline.cli.app import CommandFailed
from distill_pipeline.cli.inputs.arguments import read_document, read_payload, read_seconds
from distill_pipeline.cli.inputs.request import read_request
from distill_pipeline.cli.inputs.yaml_json import InvalidYaml, to_json
from distill_pipeline.importing.source import Unreadable, read_source
from distill_pipeline.models import Document

STEPS = "steps:\n  - agent: search\n"
LETTERS = "a0.{}<:#'\"\\ \n\té😀"
BOMB = "a: &a [lol, lol, lol, lol, lol, lol, lol, lol, lol]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{earlier}'] * 9)}]\n"
    for earlier, name in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.fixture
def file(tmp_path):
    def write(text, name="flow.yaml", **how):
        (tmp_path / name).write_text(text, **{"encoding": "utf-8", **how})
        return str(tmp_path / name)

    return write


def body_of(request):
    return write_body(request.steps, request.payload, request.options, request.mocks)


@pytest.mark.parametrize(
    "number", ["1.10", "0.30000000000000000004", "1e+400", "1.5e9", "-0", "1E-7", "9" * 15]
)
def test_a_yaml_number_keeps_every_digit(number):
    assert to_json(f"n: {number}") == f'{{"n":{number}}}'.encode()


@pytest.mark.parametrize(
    "text",
    [
        *["no", "on", "Yes", "OFF", "2026-06-02", "12:30", "0x1F", "0x" + "0" * 40, "007", "1_000"],
        *[".", "+14155552671", "1,500", "1e5", "12E45", "1.2.3", "5.", "9" * 16, "eip155:8453"],
    ],
)
def test_what_only_looks_like_another_type_stays_text(text):
    assert json.loads(to_json(f"{text}: {text}")) == {text: text}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[.5, -.5, True, FALSE, ~, Null]", "[0.5,-0.5,true,false,null,null]"),
        (f"[!!int {'9' * 20}, !!float 1e5, !!int +5]", f"[{'9' * 20},1e5,5]"),
        ("version: 3.10\nprice: 3.10", '{"version":"3.10","price":3.10}'),
        ("{a: , b: [1,2,30], c: '1,500',d: 1,}", '{"a":null,"b":[1,2,30],"c":"1,500","d":1}'),
        ("a: 3 #most\nb: #these\n  - node:18\nc: C# x", '{"a":3,"b":["node:18"],"c":"C# x"}'),
        ("a:\n  https://b.example\nc: d\xa0e", '{"a":"https://b.example","c":"d\xa0e"}'),
        ("['1', \"true\", !!str 2, !!int '3']", '["1","true","2",3]'),
        ("a:\n1: x", '{"a":null,"1":"x"}'),
        ("a: why {{ b.c }} # note", '{"a":"why {{ b.c }}"}'),
        ("a: |\n  {{ b }}\n  12\n", '{"a":"{{ b }}\\n12\\n"}'),
        ("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", '{"a":{"x":1,"y":2},"b":{"x":1,"y":3}}'),
        ("<<: [{x: 1}, {x: 2}]", '{"x":1}'),
        ("---\na: 1\n---\n", '{"a":1}'),
    ],
)
def test_yaml_means_what_its_writer_would_expect(text, expected):
    assert to_json(text).decode() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: {{ x.y }}", "line 2 has a template without quotes"),
        ("a: 1\nb: {{ x }} is up", "line 2 has a template without quotes"),
        ("a: 1\nb: {{ x[:3] || `[]` }}", "line 2 has a template without quotes"),
        ("a: 1\nb: { q: why {{ x }} }", "line 2 has a template without quotes"),
        ("a:\n  - {{ median([a, b]) > `1` }}", "line 2 has a template without quotes"),
        ('a: 1\nb: "{{ x }}" y', "line 2 is not valid YAML"),
        ("a: 1\nb: 2\n'a': 3", 'line 3 has the key "a" a second time'),
        (BOMB, "line 7 has aliases that expand past the limit"),
        ("a: &a [*a]", "line 1 has *a, and no &a ends before it"),
        ("a:\n\tb: 1", "line 2 is indented with a tab"),
        ("a: 1\nb: .inf", "line 2 has .inf"),
        ("a: !!python/name:os.getcwd ''", "line 1 has the tag"),
        ("a: 1\n---\nb: 2", "line 3 starts a second document"),
        ("a: 1\nb: \x07", "line 2 has a control character"),
        ("a: " + "[" * 5000, "line 1 is nested deeper"),
        ("[a]: 1", "line 1 has a key that is not text"),
        ("a: 1\nb: { symbol:ETH }", 'line 2 has "symbol:ETH". Write "symbol: ETH"'),
        ("a: { b:1 c: 2 }", 'line 1 has "b:1 c". Write "b: 1 c"'),
        ("pair:\n  base:BTC", 'line 2 has "base:BTC". Write "base: BTC"'),
        ("pair:\n  base\uff1aBTC", 'Write "base: BTC"'),
        ("- a:1\n  b:2", 'line 1 has "a:1 b:2". Write'),
        ("a:1\n\nb: 2", 'line 1 has "a:1". Write "a: 1"'),
        ("a: 1\nb:2\nc: 3", 'line 2 has "b:2". Write "b: 2"'),
        ("{ amount: 1,500 }", 'line 1 has "1,500", which its comma splits in two'),
        ("{ q: hello, world, n: 1 }", 'has "hello, world", which its comma splits'),
        ("{ a }", 'line 1 has "a" with no value'),
        ("a: [1,500]", 'has "1,500", which its comma splits'),
        ("a: [1,5, 2,5]", 'has "1,5", which its comma splits'),
        ("a: 1\nq: issue #42", 'line 2 has "#42", which YAML drops as a comment'),
        ("colour: #ff0000", 'line 1 has "#ff0000", which YAML drops'),
        ("a:\n  - b:\xa0c", "line 2 has a no-break"),
        ("a:\n\xa0\xa0b: c", "line 2 has a no-break"),
        ("a:\xa0b\nc: d", "line 1 has a no-break"),
        ("a: \u201cETH\u201d", "line 1 has curly quotes"),
        ("```yaml\na: 1\n```", "line 1 has a code fence"),
        ('a: "C:\\new\\table"', "line 1 has a Windows path"),
        ("<<: 1", "line 1 has a << that merges"),
        ('a: "\\UFFFFFFFF"', "has an escape"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_yaml_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(InvalidYaml) as refused:
        to_json(text)
    assert message in str(refused.value)


@settings(max_examples=30)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(LETTERS),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text(LETTERS), inner, max_size=3)
        ),
        max_leaves=8,
    )
)
def test_json_that_is_read_as_yaml_is_unchanged(value):
    assert json.loads(to_json(yaml.safe_dump(value, default_style='"'))) == value


@pytest.mark.parametrize("text", ["a: |\n  é\n  b\n", '{\n\t"a": "é\\nb\\n"\n}'])
def test_a_bom_and_crlf_change_nothing_in_a_file_or_a_pipe(file, monkeypatch, text):
    piped = text.replace("\n", "\r\n").encode("utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    saved = file(text, encoding="utf-8-sig", newline="\r\n")
    assert read_document(saved) == read_document("-") == '{"a":"é\\nb\\n"}'.encode()


READERS = {
    "request": read_document,
    "payload": lambda name: read_payload(name, []),
    "field": lambda name: read_payload(None, [f"a:=@{name}"]),
    "registry": lambda name: read_entries(Path(name)),
    "listing": read_source,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ('{\n"a": "é"}', "cp1252", "is not UTF-8 text, at line 2. Save it as UTF-8"),
        ('{"a": 1}', "utf-16", "Save it as UTF-8"),
        ('{"a": 1}', "utf-16-le", "Save it as UTF-8"),
        ('{"a": 1,\n}', "utf-8", "Remove the comma"),
        ('// mine\n{"a": 1}', "utf-8", "Remove the comment"),
        ('```json\n{"a": 1}\n```', "utf-8", "Remove the code fence"),
        ("{\u201ca\u201d: 1}", "utf-8", "straight double quotes"),
        ('{"a":\xa01}', "utf-8", "plain space"),
        ('{"a": 1,500}', "utf-8", "put it in double quotes"),
        ('{"a": 02134}', "utf-8", "put it in double quotes"),
        ("", "utf-8", "is empty"),
    ],
)
def test_every_json_file_is_refused_with_the_fix(file, reader, text, encoding, message):
    with pytest.raises((ValueError, CommandFailed, Unreadable), match=message):
        READERS[reader](file(text, "a.json", encoding=encoding))


@pytest.mark.parametrize("reader", ["request", "payload", "field", "registry"])
def test_a_repeated_key_never_drops_a_value(file, reader):
    with pytest.raises((ValueError, CommandFailed), match='the key "a" twice'):
        READERS[reader](file('{"a": {}, "a": {}}', "a.json"))


@pytest.mark.parametrize("text", ["02134", "+1415", "1,500", "1e5", "0x1F", "1.10", "9" * 30])
def test_a_field_that_is_set_as_text_is_unchanged(text):
    assert json.loads(read_payload(None, [f"a={text}"])) == {"a": text}


@pytest.mark.parametrize(
    ("setting", "fix"),
    [
        ("zip:=02134", "--set zip=02134"),
        ("symbol:=ETH", "--set symbol=ETH"),
        ("to=@nobody", 'to:="@nobody"'),
        ("symbol = ETH", "no spaces or quotes around the name"),
        ("'symbol=ETH'", "no spaces or quotes around the name"),
    ],
)
def test_a_mistyped_field_is_refused_with_the_fix(setting, fix):
    with pytest.raises(ValueError, match=fix):
        read_payload(None, [setting])


def test_a_metered_list_is_a_workflow_of_routed_steps_with_ids_of_their_own(file):
    typed = read_request(["feed-a", "Feed-A"], None, None, [], metered=True)
    assert json.loads(body_of(typed))["workflow"]["steps"] == [
        {"agent": "feed-a", "route": True},
        {"agent": "Feed-A", "route": True, "id": "feed_a_2"},
    ]
    filed = read_request([], file("pipeline: [feed-a, Feed-A]"), None, [], metered=True)
    assert (body_of(filed), filed.metered) == (body_of(typed), True)


def test_a_bare_workflow_is_the_same_request_as_a_whole_body(file):
    bare = read_request([], file(f"{STEPS}payload: {{a: 1}}"), None, [])
    whole = '{"workflow":{"steps":[{"agent":"search"}]},"payload":{"a":1}}'
    assert body_of(bare) == body_of(read_request([], file(whole, "a.json"), None, []))
    assert (body_of(bare).decode(), bare.metered) == (whole, True)


def test_options_lie_over_the_files_own(file):
    flow = file(f"{STEPS}payload: {{a: 1, b: 1, c: 1}}\nkeep_seconds: 5\ndebug: true")
    payload = file("b: 2.0\nc: 2", "payload.yml")
    request = read_request([], flow, payload, ["c:=3"], keep_seconds=60, debug=None)
    assert body_of(request).endswith(b'{"a":1,"b":2.0,"c":3},"keep_seconds":60,"debug":true}')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold an object"),
        ("payload: {}", 'has no "workflow", "steps" or "pipeline"'),
        (f"{STEPS}paylod: {{}}", 'Did you mean "payload"'),
        (f"{STEPS}payload: [1]", 'an object as its "payload"'),
        (f"{STEPS}pipeline: [trace]", "has both"),
        ("workflow: [trace]", 'Put the list under "steps"'),
        ("pipeline: {steps: [trace]}", 'a list as its "pipeline"'),
        ("workflow: {steps: [trace]}\noutput: 1", "Move it inside"),
        ('{"steps": [{"id": "a", "id": "b"}]}', 'the key "id" twice'),
        (f"{STEPS}mocks: {{}}", "are for `pipeline quote`"),
    ],
)
def test_a_file_that_is_no_request_is_refused_in_one_line(command, service, file, text, message):
    ran = command("run", "-f", file(text), "--url", service.url)
    assert (ran.code, ran.err.count("\n"), service.seen) == (2, 1, [])
    assert message in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Name the agents"),
        (["run", "flow.yaml"], "use -f flow.yaml"),
        (["run", "trace", "-f", "flow.yaml"], "not both"),
        (["quote", "-f", "-", "--set", "log=@-"], "only once"),
        (["run", '{"agent": "trace"}', "--metered"], "write a workflow"),
        (["run", "trace", "--keep", "a while"], "such as 90m"),
        (["resume", "an-id", "--set", "a=1"], "--set alone would drop"),
    ],
)
def test_options_that_cant_be_meant_are_refused(command, service, arguments, message):
    ran = command(*arguments, "--url", service.url)
    assert (ran.code, service.seen) == (2, [])
    assert message in ran.err


def test_a_time_may_have_a_unit():
    assert [*map(read_seconds, ["45", "45s", "90m", "12H", "1d"])] == [45, 45, 5400, 43200, 86400]


def test_a_decimal_is_sent_digit_for_digit():
    numbers = ("1.10", "0.0000001", "0.30000000000000000004", "1E+400")
    workflow = {"steps": [{"agent": "a", "input": {"n": Decimal("2.50")}}]}
    assert write_body(workflow, {7: tuple(map(Decimal, numbers))}, {}).decode() == (
        '{"workflow":{"steps":[{"agent":"a","input":{"n":2.50}}]},'
        f'"payload":{{"7":[{",".join(numbers)}]}}}}'
    )
    with pytest.raises(ValueError, match="The payload has NaN"):
        write_body(workflow, {"n": Decimal("NaN")}, {})


def test_only_a_resumed_task_needs_no_steps():
    assert write_body(None, None, {"resume": "an-id"}) == b'{"resume":"an-id"}'
    with pytest.raises(TypeError, match="or a workflow"):
        write_body(None, {}, {})


@pytest.mark.parametrize(
    ("digits", "value"),
    [("0.10", 0.1), ("1e400", Decimal("1e400")), ("0.1234567890123456789", None)],
)
def test_a_number_that_a_float_would_change_is_read_as_a_decimal(digits, value):
    read = Document.parse(b'{"n": %s}' % digits.encode()).n
    assert (read, type(read)) == (value or Decimal(digits), type(value or Decimal(digits)))
