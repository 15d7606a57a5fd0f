"""From files and options to a request's JSON. No service is needed."""

import io
import json
import sys
from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from distill_pipeline.bodies import write_body
from distill_pipeline.cli.arguments import read_document, read_seconds
from distill_pipeline.cli.requesting import read_request
from distill_pipeline.cli.yaml_json import InvalidYaml, to_json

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
    "number", ["1.10", "0.30000000000000000004", "1e400", "-0", "1E-7", "9" * 5000]
)
def test_a_yaml_number_keeps_every_digit(number):
    assert to_json(f"n: {number}") == f'{{"n":{number}}}'.encode()


@pytest.mark.parametrize(
    "text",
    ["no", "on", "Yes", "OFF", "2026-06-02", "12:30", "0x1F", "0x" + "0" * 40, "007", "1_000", "."],
)
def test_what_only_looks_like_another_type_stays_text(text):
    assert json.loads(to_json(f"{text}: {text}")) == {text: text}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[+5, .5, -.5, 5., True, FALSE, ~, Null]", "[5,0.5,-0.5,5.0,true,false,null,null]"),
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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["a: |\n  é\n  b\n", '{\n\t"a": "é\\nb\\n"\n}'])
def test_a_bom_and_crlf_change_nothing_in_a_file_or_a_pipe(file, monkeypatch, text, encoding):
    piped = text.replace("\n", "\r\n").encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    saved = file(text, encoding=encoding, newline="\r\n")
    assert read_document(saved) == read_document("-") == '{"a":"é\\nb\\n"}'.encode()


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
