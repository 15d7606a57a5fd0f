"""Buying, following and reading a task through the MCP tools."""

import json

import pytest

from pipeline_core.protocol.limits import TOOL_RESULT_LENGTH
from pipeline_core.protocol.rawjson import Json
from pipeline_core.runs.status.reader import StatusReader
from tests.harness.assistant import AUTHOR, ONE_CALL, Assistant
from tests.harness.catalog import Catalog
from tests.harness.parties import reply
from tests.harness.proxy import encode
from tests.harness.workflows import failing, flow, kept, step

PRICE = kept(1, 1000)


@pytest.fixture
def assistant(world):
    return Assistant(world)


def broken(*_):
    raise RuntimeError


def test_an_unpaid_call_gets_the_quoted_terms_in_both_places(assistant):
    result = assistant.call("run", ONE_CALL)

    assert (result.failed, result.json) == (True, result.terms)
    assert result.terms["accepts"][0]["amount"] == str(PRICE)
    assert assistant.call("quote", ONE_CALL).json["price"] == PRICE


def test_a_payment_buys_one_task_by_either_route(assistant, world):
    payment = assistant.sign("run", ONE_CALL)
    first, again = (assistant.call("run", ONE_CALL, sent) for sent in (payment, encode(payment)))

    assert (first.failed, first.json["final_output"]) == (False, {"n": 1})
    assert first.receipt["transaction"] == first.json["payment"]["transaction"]
    over_http = world.post(ONE_CALL, encode(payment))
    assert first.json["task_id"] == again.json["task_id"] == over_http.json["task_id"]
    other = assistant.call("run", ONE_CALL | {"payload": {"n": 2}}, payment)
    assert (other.json["code"], other.terms, world.spent) == ("payment_reused", None, PRICE)


def test_a_repeat_with_the_same_key_is_not_charged_though_it_is_signed_anew(assistant, world):
    keyed = ONE_CALL | {"idempotency_key": "once"}
    results = [assistant.call("run", keyed, assistant.sign("run", ONE_CALL)) for _ in range(2)]
    assert (len({result.json["task_id"] for result in results}), world.spent) == (1, PRICE)


def test_a_published_tool_pays_its_author_and_a_retry_outlives_its_removal(assistant, world):
    assistant.publish()
    payment = assistant.sign("echo", {"n": 3})
    bought = assistant.call("echo", {"n": 3}, payment).json
    world.parts.publications.remove("echo")

    assert bought["final_output"] == {"n": 3}
    assert assistant.call("echo", {"n": 3}, payment).json["task_id"] == bought["task_id"]
    assert (world.spent, world.token.balance(AUTHOR)) == (PRICE + 5000, 5000)


def test_numbers_reach_the_agent_and_come_back_digit_for_digit(assistant, world):
    assistant.publish()
    number = "0.12345678901234567890123456789"
    world.a.work = lambda _: reply(200, b'{"n":%s}' % number.encode())
    sent = {"n": Json(number.encode())}
    for name, arguments in {
        "echo": sent,
        "run": ONE_CALL | {"payload": sent, "debug": True},
    }.items():
        result = assistant.buy(name, arguments)
        assert f'"final_output":{{"n":{number}}}' in result.texts[0]
    place = {"task_id": result.json["task_id"], "pointer": "/steps/a/calls/0/input/n"}
    assert assistant.call("status", place).texts[1] == number


def test_objects_written_as_strings_make_the_same_request(assistant):
    written = {name: json.dumps(value) for name, value in ONE_CALL.items()}
    result = assistant.call("run", written, assistant.sign("run", ONE_CALL))
    assert result.json["final_output"] == {"n": 1}


def test_a_mistake_is_named_in_the_tools_own_words_and_gets_no_terms(assistant):
    assistant.publish()
    for name, arguments, words in [
        ("run", flow(step("nobody", "nobody")), "To find others, call search_agents."),
        ("run", {"workflow": "zzzzzz"}, "Each is a tool."),
        ("run", ONE_CALL | {"mocks": {"a": {}}}, "rehearsing, with quote."),
        ("run", ONE_CALL | {"idempotency_key": "é"}, "idempotency_key must be"),
        ("run", {"workflow": '{"steps": '}, "workflow is not valid JSON"),
        ("run", {"steps": []}, 'inside "workflow"'),
        ("echo", {"m": 1}, "'n' is a required"),
        ("search_agents", {"querry": "x"}, 'Did you mean "query"?'),
        ("status", {}, "task_id"),
        ("cancel", {"task_id": "gone"}, "No task has this task_id"),
    ]:
        result = assistant.call(name, arguments)
        assert (result.failed, result.terms) == (True, None)
        assert words in result.json["error"]


def test_a_refused_payment_gets_terms_again_with_the_reason(assistant, world):
    dearer = assistant.sign("run", flow(step("a"), step("b")))
    for payment, words in [(dearer, "the price is 4250"), ({"x402Version": 1}, "x402/payment")]:
        assert words in assistant.call("run", ONE_CALL, payment).terms["error"]
    assert world.spent == 0


def test_a_payment_of_unknown_fate_gets_its_task_and_never_terms(assistant, world):
    world.facilitator.instead = lambda signed: world.token.move(signed) and reply(502)
    assistant.stalled, payment = True, assistant.sign("run", ONE_CALL)
    for _ in range(2):
        result = assistant.call("run", ONE_CALL, payment)
        assert (result.failed, result.terms, result.receipt) == (False, None, None)
        assert "being confirmed" in result.json["next"]

    assistant.stalled = False
    ended = assistant.call("status", {"task_id": result.json["task_id"]}).json
    assert (ended["status"], world.spent) == ("completed", PRICE)


def test_a_fault_after_payment_still_gives_the_task_id(assistant, world, monkeypatch):
    monkeypatch.setattr(StatusReader, "wait_for_end", broken)
    result = assistant.buy("run", ONE_CALL)
    assert (result.failed, result.receipt["success"]) == (False, True)
    assert world.task(result.json["task_id"]).hold.charge.status == "paid"


def test_a_fault_that_hides_an_earlier_payment_gets_no_terms(assistant, world, monkeypatch):
    payment = assistant.sign("run", ONE_CALL)
    assistant.call("run", ONE_CALL, payment)
    monkeypatch.setattr(type(world.parts.items), "get", broken)
    result = assistant.call("run", ONE_CALL, payment)
    assert (result.failed, result.terms, result.json["retry_after"]) == (True, None, 1)


def test_a_long_task_returns_its_id_in_time_and_can_be_canceled(assistant, world):
    assistant.stalled, began = True, world.clock.now()
    waiting = assistant.buy("run", flow(step("a"), step("b"))).json
    named = {"task_id": waiting["task_id"]}
    assistant.call("status", named | {"wait_seconds": 900})
    assistant.call("status", named | {"wait_seconds": 0})
    assert ("Call status" in waiting["next"], world.clock.now() - began) == (
        True,
        pytest.approx(40),
    )

    assistant.call("cancel", named)
    assistant.stalled = False
    assert assistant.call("status", named).json["error_code"] == "canceled"


def test_a_task_that_stops_is_a_result_that_says_how_to_resume(assistant, world):
    world.b.work = failing
    result = assistant.buy("run", flow(step("a"), step("b")))
    assert (result.failed, result.json["failed_step"]) == (False, "b")
    assert "resume" in result.json["next"]

    world.b.work = dict
    assert assistant.buy("run", {"resume": result.json["task_id"]}).json["status"] == "completed"


def test_optional_calls_that_failed_are_counted(assistant, world):
    world.a.work = lambda given: failing(given) if given["n"] else {}
    each = step("a", for_each="{{ payload.ns }}", input={"n": "{{ item }}"}, optional=True)
    [shown] = assistant.buy("run", flow(each, payload={"ns": [0, 1, 2]})).json["steps"]
    assert (shown["status"], shown["failed_calls"]) == ("completed", 2)


def test_a_large_result_comes_in_pieces_that_join_up(assistant, world):
    output = {"rows": [{"n": n, "text": 'é"😀\n' * 20} for n in range(400)]}
    world.a.work = lambda _: output
    results = [assistant.buy("run", ONE_CALL)]
    while offset := (about := results[-1].json).get("next_offset"):
        place = {"task_id": about["task_id"], "pointer": about["pointer"], "offset": offset}
        results.append(assistant.call("status", place))

    pieces = [result.texts[1] for result in results]
    assert (json.loads("".join(pieces)), len("".join(pieces))) == (output, about["length"])
    assert {len(piece) for piece in pieces[:-1]} == {TOOL_RESULT_LENGTH}
    assert len(results[0].texts[0]) < 1500


def test_a_pointer_reads_one_part_or_says_what_is_there(assistant, world):
    world.a.work = lambda _: {"rows": [5, 6]}
    named = {"task_id": assistant.buy("run", ONE_CALL).json["task_id"]}
    for pointer in ("/final_output/rows/1", "steps/a/output/rows/1", "/steps/0/output/rows/1"):
        assert assistant.call("status", named | {"pointer": pointer}).texts[1] == "6"
    for wish, words in [
        ({"pointer": "/result"}, "/final_output"),
        ({"pointer": "/steps/z"}, "the ids a"),
        ({"pointer": "/final_output/row"}, "the fields rows"),
        ({"pointer": "/final_output/rows/2"}, "2 items"),
        ({"pointer": "/final_output/rows/0/x"}, "it is 5"),
        ({"offset": 14}, "has 14 characters"),
    ]:
        assert words in assistant.call("status", named | wish).json["error"]


def test_a_search_of_wordy_agents_gives_shorter_pages_and_misses_none(world):
    inputs = {f"f{n}": {"type": "string", "description": "word " * 40} for n in range(25)}
    entry = world.entries["a"] | {"description": "Scrapes a page.", "inputs": inputs}
    Catalog(world).publish({f"s{n}": entry for n in range(9)})
    assistant, found, wish = Assistant(world), [], {"query": "find me a scraper", "cursor": ""}
    while wish["cursor"] is not None:
        result = assistant.call("search_agents", wish)
        assert len(result.texts[0]) <= TOOL_RESULT_LENGTH
        found += [agent["id"] for agent in result.json["agents"]]
        wish["cursor"] = result.json["next_cursor"]
    assert sorted(found) == [f"s{n}" for n in range(9)]


def test_an_agent_that_is_searched_for_by_its_id_comes_first(world):
    entry = world.entries["a"]
    rival = entry | {"description": "A scraper that scrapes what scrapers scrape."}
    Catalog(world).publish({"scraper": entry, "scrape-scraper": rival})
    found = Assistant(world).call("search_agents", {"query": "Scraper"}).json["agents"]
    assert [agent["id"] for agent in found] == ["scraper", "scrape-scraper"]


def test_a_long_rehearsal_is_cut_and_says_so(assistant):
    result = assistant.call("quote", ONE_CALL | {"mocks": {"a": {"text": "x" * 30_000}}})
    assert (len(result.texts[0]), result.texts[1][:13]) == (TOOL_RESULT_LENGTH, "Cut at 20,000")
    assert f'"price":{PRICE}' in result.texts[0]
