"""What can be known of a workflow before payment: its price, its mistakes and its rehearsal."""

import re

import pytest

from tests.harness.workflows import failing, flow, kept, step

EACH = {"input": {"n": "{{ item }}"}}
BOMB = "{{ payload.n" + " | [@, @]" * 40 + " }}"
MISTAKES = {
    "both": (flow(step("a"), pipeline=["a"]), 'both "pipeline" and "workflow"'),
    "bare steps": ({"steps": [step("a")]}, 'Put "steps" inside "workflow"'),
    "no steps": (flow(), "workflow.steps must be a non-empty array"),
    "unknown agent": (flow(step("x", ["trase", "q"])), r'steps\[0\] \(x\).*Did you mean "trace"'),
    "mistyped key": (flow(step("a", foreach=[])), r'steps\[0\] \(a\).*Did you mean "for_each"'),
    "duplicate id": (flow("a", "b", "a"), r'steps\[2\] has the id "a", as steps\[0\] does'),
    "reserved id": (flow(step("item", "a")), 'the id "item"'),
    "bad id": (flow(step("my-step", "a")), r'steps\[0\].id .* such as "my_step"'),
    "unknown need": (flow(step("apple"), step("b", needs=["aple"])), 'Did you mean "apple"\\?$'),
    "later need": (flow(step("a", needs=["b"]), "b"), 'needs has "b", which is not an earlier'),
    "later root": (flow(step("a", input={"x": ["{{ b.y }}"]}), "b"), r'input.x\[0\] names "b"'),
    "own root": (flow(step("a", when="{{ a.y }}")), 'if names "a", which is not an earlier'),
    "unknown root": (flow(step("a", input={"x": "{{ paylod.y }}"})), 'Did you mean "payload"'),
    "stray item": (flow(step("a", **EACH)), "with for_each has an item"),
    "bare number": (flow("a", step("b", when="{{ a.n > 100 }}")), r"\(b\): if .*`100`"),
    "no braces": (flow("a", step("b", when="a.ok")), 'such as "{{ a.ok }}"'),
    "text for items": (flow(step("a", for_each="{{ payload.n }}!")), "must be one template"),
    "bad output": (flow("a", output={"x": "{{ mean(a) }}"}), "output.x .*unknown function"),
    "null in payload": (flow(step("a", input={"x": "{{ payload.y }}"})), "which gives null"),
    "null in an item": (flow(step("a", for_each=[1, None], **EACH)), "for item 1, input.n"),
    "unfit for a fallback": (flow(step("a", ["a", "trace"])), 'for trace, .*required "log"'),
    "skipped step": (flow(step("a", when=False), step("b", input={"x": "{{ a }}"})), "gives null"),
    "no max_items": (flow("a", step("b", for_each="{{ a.x }}", **EACH)), '"max_items"'),
    "idle max_items": (flow(step("a", max_items=2)), "no use without for_each"),
    "over max_items": (
        flow(step("a", for_each=[1, 2], max_items=1)),
        "2 items, and max_items is 1",
    ),
    "session": (flow(step("a", input={"session_id": "x"})), "can't set session_id"),
    "33 steps": (flow(*(step(f"a{n}") for n in range(33))), "33 steps, and the limit is 32"),
    "101 items": (flow(step("a", for_each=[0] * 101)), "101 items, .* is 100"),
    "102 calls": (
        flow(step("a", ["a", "b"], for_each=[0] * 51)),
        "102 calls, and the limit is 100",
    ),
    "too dear": (flow(step("d", "dear", for_each=[1, 2])), r"6.00 USDC .* limit is 5.00 USDC"),
    "a bomb": (flow(step("a", input={"x": BOMB}), payload={"n": 1}), "more work|larger than"),
    "long templates": (
        flow(*(step(f"a{n}", input={"x": "{{ '%s' }}" % ("x" * 7000)}) for n in range(5))),
        "the limit is 32,000",
    ),
    "keep": (flow("a", keep_seconds=86401), "86401, and the limit is 86400"),
    "tries": (flow("a", callback_attempts=5), "no use without callback_url"),
    "wildcard": (
        {"pipeline": ["a", {"agent": "b", "from": {"x": "/steps/0/output/rows/*/url"}}]},
        "no wildcard.*for_each",
    ),
}


@pytest.mark.parametrize(("body", "says"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_a_400_that_names_its_place_and_correction(world, body, says):
    world.add_seller("dear", 3_000_000)
    quoted, invoked = world.quote(body), world.post(body, world.sign(flow("a")))

    assert (quoted.status, invoked.json) == (400, quoted.json)
    assert re.search(says, quoted.json["error"]), quoted.json["error"]
    assert world.spent == 0


def test_every_fallback_and_every_possible_item_is_priced(world):
    rows = step("a", for_each="{{ payload.rows }}", **EACH)
    more = step("b", ["b", "c"], for_each="{{ a }}", max_items="4", **EACH)
    quote = world.quote(flow(rows, more, payload={"rows": [1, 2, 3]})).json

    assert (quote["price"], quote["cost"]) == (kept(11, 11000), 11000)
    assert [entry["max_calls"] for entry in quote["steps"]] == [3, 8]


def test_a_workflow_is_sold_though_the_days_subsidy_is_spent(world):
    world.deploy(DailySubsidyCap=0)
    world.add_seller("dear", 1_000_000)
    assert world.run(flow("dear"))["status"] == "completed"
    assert world.profit == 3250


def test_ids_and_numbers_are_taken_as_people_send_them(world):
    world.add_seller("feed-a")
    steps = [" Feed-A ", step(7, "b", needs=" feed_a ", optional="true", input=None)]
    quoted = world.quote(flow(*steps, keep_seconds="60")).json["steps"]
    assert [(entry["id"], entry["needs"]) for entry in quoted] == [
        ("feed_a", []),
        ("7", ["feed_a"]),
    ]


def test_a_likely_mistake_is_a_warning(world):
    world.add_seller("feed", outputs=["price"], inputs={"symbol": {}})
    steps = [
        step("f", "feed", input={"symbl": 1}),
        step("a", for_each=[1], input={"x": "{{ f.prize }}"}),
    ]
    warnings = " ".join(world.quote(flow(*steps)).json["warnings"])
    assert all(
        hint in warnings for hint in ('mean "symbol"', 'mean "price"', "never uses {{ item }}")
    )


REHEARSED = flow(
    step("a", input={"q": "{{ payload.q }}"}),
    step("b", for_each="{{ a.urls }}", max_items=3, input={"url": "{{ item }}"}),
    step("c", when="{{ length(b) > `1` }}", input={"prompt": "Sum up {{ b[].text }}"}),
    output={"summary": "{{ c.text }}"},
    payload={"q": "x402"},
)


def rehearse(world, body=REHEARSED, **mocks):
    quote = world.quote(body | {"mocks": mocks}).json
    names = ("input", "skipped", "error")
    return [{name: s[name] for name in names if name in s} for s in quote["steps"]], quote["output"]


def test_a_rehearsal_shows_each_input_and_the_output_and_calls_nobody(world):
    steps, output = rehearse(world, a={"urls": ["u", "v"]}, b={"text": "t"}, c={"text": "done"})

    assert steps == [
        {"input": {"q": "x402"}},
        {"input": [{"url": "u"}, {"url": "v"}]},
        {"input": {"prompt": 'Sum up ["t","t"]'}},
    ]
    assert (output, world.a.inputs) == ({"summary": "done"}, [])


def test_a_rehearsal_shows_what_is_skipped_what_would_fail_and_which_mock_is_missing(world):
    steps, output = rehearse(world, a={"urls": ["u"]}, b=[{"text": "t"}], c={"text": "unused"})
    assert (steps[2], output) == ({"skipped": True}, {"summary": None})

    assert "for_each gives null" in rehearse(world, a={})[0][1]["error"]
    assert "without a mock for a" in rehearse(world)[0][1]["error"]


def test_a_list_can_be_rehearsed(world):
    body = {"pipeline": ["a", {"agent": "b", "from": {"n": "/steps/0/output/n"}}]}
    assert rehearse(world, body, a={"n": 1}, b=2) == ([{"input": {}}, {"input": {"n": 1}}], 2)


def test_a_rehearsed_list_stops_at_a_step_whose_mock_is_null(world):
    body = {"pipeline": ["a", "b", {"agent": "c", "from": {"n": "/steps/1/output/n"}}]}
    stopped = {"error": "It would not begin, because a fails"}

    steps, output = rehearse(world, body, a=None, b={"n": 1}, c={"n": 2})

    assert (steps, output) == ([{"input": {}}, stopped, stopped], None)


def test_a_rehearsed_workflow_goes_on_only_past_an_optional_failure(world):
    after = step("b", input={"n": "{{ a.n || `0` }}"})
    required, optional = (flow(step("a", optional=may), after) for may in (False, True))

    assert "because a fails" in rehearse(world, required, a=None)[0][1]["error"]
    assert rehearse(world, optional, a=None)[0][1] == {"input": {"n": 0}}


def test_a_null_mock_gives_what_an_optional_fan_out_gives_when_every_call_fails(world):
    world.add_seller("down", work=failing)
    each = step("a", "down", for_each=[1, 2], input={"n": "{{ item }}"}, optional=True)
    body = flow(each, output="{{ a }}")

    assert world.run(body)["final_output"] is None
    assert rehearse(world, body, a=None)[1] is None
    assert rehearse(world, body, a=[None, None])[1] is None
    assert rehearse(world, body, a=[None, 2])[1] == [None, 2]


def test_mocks_must_name_steps_and_are_never_bought(world):
    assert "is no step's id" in world.quote(REHEARSED | {"mocks": {"z": 1}}).json["error"]
    assert world.post(REHEARSED | {"mocks": {}}, world.sign(REHEARSED)).status == 400
