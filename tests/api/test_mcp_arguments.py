"""The schemas that the tools list, and arguments as assistants really write them."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator, validate
from mcp.types import ListToolsResult

from pipeline_core.api.schemas import MergedSchema
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json
from tests.harness.assistant import ONE_CALL, Assistant
from tests.harness.catalog import Catalog
from tests.harness.workflows import flow, kept, step

BLANKS = ["", [], {}, None]
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
ORDER = {
    "$defs": {"line": {"properties": {"count": WHOLE, "note": TEXT}, "required": ["count"]}},
    "properties": {
        "title": TEXT,
        "zip": TEXT,
        "limit": WHOLE | {"default": 5},
        "rate": {"type": "number"},
        "rush": {"type": "boolean"},
        "either": {"type": ["string", "integer"]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "weights": {"type": "object", "additionalProperties": WHOLE},
        "extra": {"type": "object"},
    },
    "required": ["title"],
}
EITHER = {
    "anyOf": [
        {"properties": {"url": TEXT | {"minLength": 1}}, "required": ["url"]},
        {"properties": {"id": WHOLE}, "required": ["id"]},
    ]
}
AWKWARD = [
    ORDER,
    EITHER,
    {"allOf": [{"properties": {"a": WHOLE}}, {"required": ["b"]}], "not": {"required": ["c"]}},
    {"$ref": "#/definitions/a%20b", "definitions": {"a b": {"oneOf": EITHER["anyOf"]}}},
    {"properties": {"yes": True, "no": False, "nothing": {"type": "null"}}, "enum": [{}]},
    {"properties": {"list": {"type": "array"}, "pair": {"prefixItems": [TEXT, WHOLE]}}},
    {"properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}, "lost": {"$ref": "#/x"}}},
    {"properties": {"first name": TEXT, "имя": TEXT, "год": WHOLE, "x" * 80: TEXT, "": TEXT}},
    {"properties": {"n": {"enum": [1, 2, None]}, "s": {"enum": ["", "a"]}, "c": {"const": 1}}},
    {"properties": {"a": TEXT | {"format": "uri", "pattern": "(?P<a>x)", "x-mcp-header": ""}}},
    {"properties": {"a": {"type": "number", "maximum": Json(b"1e999"), "default": "\ud800"}}},
    {"properties": {"a": {"description": "\ud800", "enum": ["\ud800"], "items": TEXT}}},
    {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "a": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
            "b": {"type": "array", "items": [TEXT]},
        },
    },
]
SIZES = {
    "string": {"enum", "minLength", "maxLength"},
    "integer": {"minimum", "maximum"},
    "number": {"minimum", "maximum"},
    "boolean": set(),
    "array": {"items", "minItems", "maxItems"},
    "object": {"properties", "required"},
}


@pytest.fixture
def assistant(world):
    return Assistant(world)


def check_strictly(schema, *, root=True):
    """What the MCP SDK for TypeScript, or the Anthropic, OpenAI or Gemini API, would refuse."""
    if root:
        Draft202012Validator.check_schema(schema)
        assert (schema["type"], "properties" in schema) == ("object", True)
    if "anyOf" in schema:
        assert [*schema] == ["anyOf"]
        inner = schema["anyOf"]
    else:
        assert schema.keys() <= {"type", "description", "default", *SIZES[schema["type"]]}
        assert all(isinstance(word, str) and word for word in schema.get("enum", []))
        properties = schema.get("properties", {})
        assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in properties)
        assert {*schema.get("required", [])} <= properties.keys()
        inner = [schema["items"]] if schema["type"] == "array" else properties.values()
    for one in inner:
        check_strictly(one, root=False)


def listed(assistant):
    result = assistant.ask("tools/list").json["result"]
    tools = ListToolsResult.model_validate_json(json.dumps(result, allow_nan=False)).tools
    return {tool.name: tool.inputSchema for tool in tools}


def publish_mirror(assistant, inputs):
    workflow = flow(step("a", input={"n": 1}), output="{{ payload }}")["workflow"]
    assistant.publish("mirror", workflow=workflow, inputs=inputs)


def payload_of(assistant, arguments, tool="mirror"):
    return assistant.buy(tool, arguments).json["final_output"]


def test_strict_clients_take_every_tool_whatever_was_published(assistant):
    for index, inputs in enumerate(AWKWARD):
        assistant.publish(f"w{index}", inputs=inputs)
    schemas = listed(assistant)
    assert len(schemas) == 5 + len(AWKWARD)
    for schema in schemas.values():
        check_strictly(schema)


def schemas_of(inner):
    names, several = st.sampled_from(["a", "b", "a b"]), st.lists(inner, min_size=1, max_size=2)
    kinds = st.lists(st.sampled_from([*SIZES, "null"]), min_size=1, max_size=2, unique=True)
    keywords = {
        "type": kinds,
        "properties": st.dictionaries(names, inner),
        "required": st.lists(names, unique=True),
        "items": inner,
        "anyOf": several,
        "allOf": several,
    }
    return st.fixed_dictionaries({}, optional=keywords)


LEAVES = [True, False, TEXT, {"$ref": "#"}, {"enum": ["a", 1]}, {"minimum": 1, "default": "a"}]


@settings(max_examples=60)
@given(schemas_of(st.recursive(st.sampled_from(LEAVES), schemas_of, max_leaves=4)))
def test_any_schema_is_listed_in_a_form_that_strict_clients_take(schema):
    check_strictly(json.loads(rawjson.dump(MergedSchema.of(rawjson.dump(schema)).listed())))


def test_a_listed_schema_keeps_what_a_model_needs_to_know(assistant):
    code = TEXT | {"description": "A ticker.", "pattern": "^[A-Z]+$", "maxLength": 5}
    size = {"anyOf": [{"enum": ["s", "m"]}, {"type": "null"}], "default": "s"}
    assistant.publish("either", inputs=EITHER | {"properties": {"code": code, "size": size}})
    assistant.publish("order", inputs=ORDER)
    schemas = listed(assistant)

    assert schemas["either"] == {
        "type": "object",
        "description": "Give one of: url; id.",
        "properties": {
            "code": TEXT | {"description": 'A ticker. pattern: "^[A-Z]+$".', "maxLength": 5},
            "size": TEXT | {"enum": ["s", "m"], "default": "s"},
            "url": TEXT | {"minLength": 1},
            "id": WHOLE,
        },
    }
    line = schemas["order"]["properties"]["lines"]["items"]
    assert line == ORDER["$defs"]["line"] | {"type": "object"}


def test_a_name_that_clients_refuse_is_listed_and_taken_under_another(assistant):
    names = ["first name", "first_name", "имя", "год"]
    publish_mirror(assistant, {"properties": dict.fromkeys(names, WHOLE), "required": names})
    schema = listed(assistant)["mirror"]
    arguments = {alias: n for n, alias in enumerate(schema["properties"])}

    validate(arguments, schema)
    assert "имя" in json.dumps(schema, ensure_ascii=False)
    assert payload_of(assistant, arguments) == {name: n for n, name in enumerate(names)}


def test_a_tools_name_never_starts_with_a_digit(assistant):
    assistant.publish("10k")
    assert [*listed(assistant)][-1] == "_10k"
    for name in ("_10k", "10k"):
        assert payload_of(assistant, {"n": 1}, name) == {"n": 1}


def test_runs_schema_takes_each_way_to_write_a_request(assistant):
    seller = {"url": "https://a.example", "max_price": 1}
    for request in [
        {"workflow": "echo", "payload": {"n": 1}},
        {"pipeline": ["a", {"agent": "b", "input": {"n": 1}}]},
        {"workflow": {"steps": [step("a", seller), step("b", ["b", seller])], "output": ["x"]}},
    ]:
        validate(request, listed(assistant)["run"])


@pytest.mark.parametrize("blank", BLANKS, ids=repr)
def test_a_blank_for_every_unused_argument_changes_nothing(assistant, world, blank):
    schemas = listed(assistant)

    def padded(tool, arguments):
        return dict.fromkeys(schemas[tool]["properties"], blank) | arguments

    unused = dict.fromkeys(["id", "if", "for_each", "max_items", "optional", "needs"], blank)
    steps = [unused | {"agent": "a", "input": {"n": "{{ payload.n }}"}}]
    request = ONE_CALL | {"workflow": {"steps": steps, "output": blank}}
    bought = assistant.buy("run", padded("run", request | {"mocks": blank})).json
    assert (bought["final_output"], world.spent) == ({"n": 1}, kept(1, 1000))

    named = {"task_id": bought["task_id"]}
    for tool, arguments in [
        ("quote", ONE_CALL),
        ("quote", {"pipeline": ["a"]}),
        ("status", named),
        ("cancel", named),
    ]:
        clean = assistant.call(tool, arguments)
        assert (clean.failed, assistant.call(tool, padded(tool, arguments)).raw) == (
            False,
            clean.raw,
        )


def test_a_search_takes_blanks_and_numbers_as_text(world):
    Catalog(world).publish({"d": world.entries["a"]})
    assistant = Assistant(world)
    clean = assistant.call("search_agents", {}).json
    for blank in BLANKS:
        padded = dict.fromkeys(["query", "max_price", "limit", "cursor"], blank)
        for arguments in (blank, padded):
            assert assistant.call("search_agents", arguments).json == clean
    assert len(assistant.call("search_agents", {"limit": " 2"}).json["agents"]) == 2


def test_the_manuals_two_searches_are_the_same(world):
    Catalog(world).publish({f"n{n}": world.entries["a"] | {"description": "News."} for n in "1234"})
    manual = (Path(__file__).parents[2] / "docs/mcp.md").read_text()
    written, read = (
        Assistant(world).call("search_agents", json.loads(text)).json
        for text in re.findall(r'`(\{"query".*?)`', manual)
    )
    assert (written, len(written["agents"])) == (read, 3)


def test_a_workflow_with_only_blanks_in_it_is_unused(assistant):
    hollow = {"workflow": {"steps": [], "output": ""}, "pipeline": ["a"]}
    assert assistant.call("quote", hollow).json == assistant.call("quote", {"pipeline": ["a"]}).json


def test_blanks_and_digits_in_a_callers_own_data_are_left_alone(assistant):
    data = {"a": "", "b": [], "c": {}, "d": "7", "e": "true"}
    request = flow(step("a", input=data), output=["{{ a }}", "{{ payload }}"], payload=data)
    sent, payload = payload_of(assistant, request, "run")
    assert (sent.items() >= data.items(), payload) == (True, data)


def test_an_empty_input_or_needs_still_means_none(assistant):
    request = flow(step("a"), step("b", input={}), step("c", needs=[]))
    assert [one["needs"] for one in assistant.call("quote", request).json["steps"]] == [[]] * 3


def test_parts_of_a_workflow_may_be_written_as_text(assistant):
    each = {"for_each": "{{ payload.ns }}", "max_items": "2", "optional": "True"}
    steps = json.dumps([step("a", input='{"n": "{{ item }}"}', **each)])
    request = {"workflow": {"steps": steps}, "payload": {"ns": [4]}, "keep_seconds": "60"}
    assert payload_of(assistant, request, "run") == [{"n": 4}]


@pytest.mark.parametrize("blank", BLANKS, ids=repr)
def test_a_published_tool_takes_blanks_for_what_is_optional(assistant, blank):
    publish_mirror(assistant, ORDER)
    padded = dict.fromkeys(ORDER["properties"], blank) | {"title": ""}
    assert payload_of(assistant, padded) == {"title": "", "limit": 5}

    publish_mirror(assistant, {"oneOf": EITHER["anyOf"]})
    assert payload_of(assistant, {"url": blank, "id": "0"}) == {"id": 0}


def test_a_published_tool_reads_text_as_the_type_that_its_schema_asks_for(assistant):
    publish_mirror(assistant, ORDER)
    rate = "0.12345678901234567890123456789"
    written = {
        "title": "7",
        "zip": 10115,
        "limit": " 7 ",
        "rate": rate,
        "rush": "false",
        "either": "7",
        "lines": '[{"count": "2", "note": ""}]',
        "weights": {"a": "1"},
        "extra": {"n": "7", "s": ""},
    }
    meant = {"zip": "10115", "limit": 7, "rate": float(rate), "rush": False}
    meant |= {"lines": [{"count": 2}], "weights": {"a": 1}}
    for tool, arguments in {
        "mirror": written,
        "run": {"workflow": "Mirror", "payload": written},
    }.items():
        result = assistant.buy(tool, arguments)
        assert (result.json["final_output"], rate in result.texts[0]) == (written | meant, True)


def test_run_passes_on_a_payload_that_fits_as_it_is(assistant):
    publish_mirror(assistant, ORDER)
    payload = {"title": "t", "zip": "", "lines": [], "limit": 1}
    assert payload_of(assistant, {"workflow": "mirror", "payload": payload}, "run") == payload


def test_text_that_is_no_plain_number_is_refused_by_name(assistant):
    publish_mirror(assistant, ORDER)
    for text in ("1,500", "007", "7.5", "seven", "true", "NaN"):
        result = assistant.call("mirror", {"title": "t", "limit": text})
        assert (result.terms, "payload.limit" in result.json["error"]) == (None, True)
