"""Running workflows: order, templates, conditions, fan-out, fallbacks and the metered price."""

import json

import pytest

from tests.harness.parties import reply
from tests.harness.workflows import failing, flow, kept, states, step
from tests.harness.world import CALLBACK

FEEDS = [step(name, input={"symbol": "{{ payload.symbol }}"}, optional=True) for name in "abc"]
MEDIAN = flow(*FEEDS, output="{{ median([a.price, b.price, c.price]) }}", payload={"symbol": "ETH"})


@pytest.fixture
def feeds(world):
    for seller, price in zip((world.a, world.b, world.c), (4100.1, 4100.2, 4200), strict=True):
        seller.work = lambda _, price=price: {"price": price}


def test_three_feeds_run_side_by_side_and_cost_6750(world, feeds):
    task_id = world.submit(MEDIAN)
    assert len(world.executions.running()) == 3
    world.work()

    status = world.status(task_id)
    assert (status["final_output"], status["payment"]["refund"]) == (4100.2, None)
    assert (world.spent, world.profit) == (6750, 3750)


@pytest.mark.parametrize("policy", ["automatic", "none"])
def test_an_optional_failure_gives_null_and_is_refunded_whatever_the_policy(world, feeds, policy):
    world.deploy(RefundPolicy=policy)
    world.c.work = failing
    status = world.run(MEDIAN)
    world.sweep(after=130)

    assert (status["status"], status["final_output"]) == ("completed", 4100.15)
    assert states(status) == {"a": "completed", "b": "completed", "c": "failed"}
    assert "error" not in status
    assert world.spent == kept(3, 2000)


def test_a_fast_branch_never_waits_for_a_slow_one(world):
    body = flow(step("a", input={}), step("b", input={}), step("c", input={"from": "{{ b }}"}))
    task_id = world.submit(body)
    world.step(f"{task_id}_1")
    world.step(f"{task_id}_1")
    assert states(world.status(task_id)) == {"a": "running", "b": "completed", "c": "completed"}


def test_a_step_with_neither_input_nor_needs_waits_for_all_before_it(world):
    body = flow(step("a", input={}), step("b", needs=[]), step("c"), step("c2", needs="a"))
    needs = [entry["needs"] for entry in world.quote(body).json["steps"]]
    assert needs == [[], [], ["a", "b"], ["a"]]


@pytest.mark.parametrize("order", [("", "_1", "_2"), ("_2", "_1", "")])
def test_routing_reads_what_a_step_waits_for_in_written_order_whatever_the_timing(world, order):
    taker = world.add_seller("taker", inputs={"n": {}, "own": {}})
    written = [step(name, input={"n": name}) for name in "abc"]
    task_id = world.submit(flow(*written, step("t", "taker", needs=["b", "a"]), payload={"own": 1}))
    for strand in order:
        world.step(task_id + strand)
    world.work()
    assert taker.inputs == [{"n": "b", "own": 1}]


def test_templates_keep_types_and_digits_and_evaluate_only_the_workflows_own_text(world):
    output = b'{"wei":123456789012345678901234567890,"rate":0.10,"note":"{{ payload.secret }}"}'
    world.a.work = lambda _: reply(200, output)
    template = {"deep": [{"wei": "{{ a.wei }}"}], "text": "{{ a.note }} {{ [a.rate] }}"}
    body = flow(step("a"), output=template, payload={"secret": 1})
    answer = world.poll(world.run(body)["task_id"], {"fields": "final_output"})

    expected = (
        '{"deep":[{"wei":123456789012345678901234567890}],"text":"{{ payload.secret }} [0.10]"}'
    )
    assert answer.text == f'{{"final_output":{expected}}}'


def test_a_template_that_gives_null_fails_its_step_unpaid_and_is_named(world):
    status = world.run(flow(step("a"), step("b", input={"deep": {"x": "{{ a.missing }}"}})))

    assert (status["status"], status["failed_step"], status["failed_at"]) == ("partial", "b", "b")
    assert "input.deep.x has {{ a.missing }}, which gives null" in status["error"]
    assert (status["steps"][1]["calls"], world.b.authorizations) == ([], [])
    assert world.spent == kept(1, 1000)


def test_a_null_is_left_out_of_a_field_that_the_agent_declares_optional(world):
    taker = world.add_seller("taker", inputs={"hint": {}, "n": {"required": True}})
    sent = {"hint": "{{ a.missing }}", "n": 1}
    world.run(flow(step("a", input={}), step("t", "taker", input=sent), payload={"hint": "mine"}))
    assert taker.inputs == [{"n": 1}]


@pytest.mark.parametrize(
    ("verdict", "state", "calls"),
    [(True, "completed", 3), (False, "skipped", 2), (None, "skipped", 2), ("yes", "failed", 1)],
)
def test_if_runs_on_true_skips_on_false_or_null_and_fails_on_anything_else(
    world, verdict, state, calls
):
    world.a.work = lambda _: {"go": verdict}
    status = world.run(flow(step("a"), step("b", when="{{ a.go }}"), step("c")))
    assert states(status)["b"] == state
    assert world.spent == kept(calls, 1000 * calls)


def test_for_each_keeps_order_and_has_at_most_ten_calls_in_flight(world):
    rows = list(range(14))
    each = step("a", for_each="{{ payload.rows }}", input={"n": "{{ item }}"})
    task_id = world.submit(flow(each, output="{{ a[].n }}", payload={"rows": rows}))
    assert len(world.executions.running()) == 10
    while world.executions.states:
        world.step(next(reversed(world.executions.states)))

    status = world.status(task_id)
    assert status["final_output"] == [call["item"] for call in status["steps"][0]["calls"]] == rows


def test_optional_items_fail_one_by_one(world):
    world.a.work = lambda sent: failing(sent) if sent["n"] == 2 else sent
    each = step("a", for_each="{{ payload.rows }}", input={"n": "{{ item.n }}"}, optional=True)
    status = world.run(flow(each, payload={"rows": [{"n": 1}, {"n": 2}, {}, {"n": 4}]}))
    world.sweep(after=130)

    assert status["final_output"] == [{"n": 1}, None, None, {"n": 4}]
    errors = [call["error"] for call in status["steps"][0]["calls"]]
    assert errors[:2] == [None, "HTTP 400 from agent: no"]
    assert "{{ item.n }}" in errors[2]
    assert world.spent == kept(3, 2000)


@pytest.mark.parametrize(
    ("items", "says"),
    [([1, 2, 3], "gives 3 items, and max_items is 2"), (None, "gives null"), ({}, "an object")],
)
def test_a_for_each_that_is_too_long_or_no_array_fails_unpaid(world, items, says):
    world.a.work = lambda _: {"items": items}
    each = step("b", for_each="{{ a.items }}", max_items=2, input={"n": "{{ item }}"})
    assert says in world.run(flow(step("a"), each))["error"]
    assert world.spent == kept(1, 1000)


def test_an_empty_for_each_completes_with_an_empty_array(world):
    each = step("b", for_each="{{ a.none || `[]` }}", max_items=2, input={"n": "{{ item }}"})
    assert world.run(flow(step("a"), each))["final_output"] == []


def test_fallbacks_are_priced_in_full_and_tried_in_turn_until_one_succeeds(world):
    world.a.work = lambda _: reply(503)
    status = world.run(flow(step("x", ["a", "b", "c"], input={"n": 1})))
    world.sweep(after=130)

    [entry] = status["steps"]
    assert status["payment"]["amount"] == kept(3, 3000)
    assert [(c["agent"], c["status"]) for c in entry["calls"]] == [
        ("a", "failed"),
        ("b", "completed"),
    ]
    assert (entry["agent"], world.c.inputs, world.spent) == ("b", [], kept(2, 1000))


def test_after_a_failure_nothing_new_is_signed_and_a_call_in_flight_is_recorded(world):
    body = flow(*(step(name, input={}) for name in "abc"), step("c2"), callback_url=CALLBACK)
    task_id = world.submit(body | {"callback_secret": "s"})
    world.b.work = failing
    world.a.work = lambda _: world.step(f"{task_id}_1") or {"late": True}
    world.sweep(after=0)
    world.sweep(after=130)

    [status] = world.receiver.deliveries
    assert states(status) == {"a": "completed", "b": "failed", "c": "failed"}
    assert (status["status"], status["error_code"]) == ("partial", "http_400")
    assert (status["final_output"], world.c.authorizations) == ({"late": True}, [])
    assert world.spent == kept(2, 1000)


@pytest.mark.parametrize("collects", [False, True])
def test_a_call_that_dies_once_it_is_authorized_has_a_fee_only_if_it_was_collected(world, collects):
    def die(url, headers, body):
        if collects or "PAYMENT-SIGNATURE" not in headers:
            answer = world.a(url, headers, body)
        if "PAYMENT-SIGNATURE" in headers:
            raise SystemExit
        return answer

    world.internet["a.example"] = die
    task_id = world.submit(flow(step("a")))
    with pytest.raises(SystemExit):
        world.step()
    del world.executions.states[task_id]
    world.sweep(after=600)

    assert world.spent == (kept(1, 1000) if collects else kept(0, 0))


def test_a_workflow_that_skips_everything_completes_for_its_fee(world):
    status = world.run(flow(step("a", when="{{ payload.go }}"), output={"ran": "{{ a }}"}))
    assert (status["status"], status["final_output"]) == ("completed", {"ran": None})
    assert world.spent == 3000


@pytest.fixture
def guarded(world):
    world.add_seller("judge", work=lambda sent: {"ok": sent["n"] > 0})
    world.add_seller("mask", work=lambda _: {"clean": "***"}, replaces={"request": "/clean"})
    world.add_seller("reader", inputs={"request": {}})
    return world.add_seller("signer", gates={"judge": {"flag": "/ok"}})


def test_a_gate_holds_for_a_step_that_does_not_name_it(world, guarded):
    status = world.run(flow(step("j", "judge", input={"n": 0}), step("s", "signer", input={})))
    assert (status["error_code"], guarded.inputs) == ("gate_closed", [])


@pytest.mark.parametrize(("over", "signed"), [("j", 1), ("`[1, 2]`", 0)])
def test_a_fan_outs_gate_is_each_items_own_or_else_all_of_them(world, guarded, over, signed):
    judge = step("j", "judge", for_each=[0, 1], input={"n": "{{ item }}"})
    sign = step("s", "signer", for_each=f"{{{{ {over} }}}}", max_items=2, optional=True)
    world.run(flow(judge, sign | {"input": {"on": "{{ item }}"}}))
    assert len(guarded.inputs) == signed


@pytest.mark.parametrize(("over", "signed"), [("j", [{"n": 1}, {"ok": True}]), ("`[1]`", [])])
def test_a_gate_holds_for_the_items_that_a_fallback_answered(world, guarded, over, signed):
    world.a.work = lambda sent: sent if sent["n"] == 1 else failing(sent)
    judge = step("j", ["a", "judge"], for_each=[0, 1, 2], input={"n": "{{ item }}"})
    sign = step("s", "signer", for_each=f"{{{{ {over} }}}}", max_items=3, optional=True)
    world.run(flow(judge, sign | {"input": {"on": "{{ item }}"}}))
    assert sorted((sent["on"] for sent in guarded.inputs), key=str) == signed


@pytest.mark.parametrize("mask", [{}, {"optional": True}, {"if": False}])
def test_a_replaced_field_never_gets_past_even_if_its_replacer_does_not_run(world, guarded, mask):
    if mask:
        world.sellers["mask"].work = failing
    steps = [step("m", "mask") | mask, step("r", "reader", input={}), step("b", needs=[])]
    world.run(flow(*steps, payload={"request": "raw"}))

    assert world.sellers["reader"].inputs == [{} if mask else {"request": "***"}]
    assert "raw" not in json.dumps(world.b.inputs)
    assert len(world.b.inputs) == 1


def test_a_step_that_cannot_get_the_replaced_field_does_not_wait_for_it(world, guarded):
    body = flow(step("m", "mask"), step("b", input={"n": 1}), payload={"request": "raw"})
    assert world.quote(body).json["steps"][1]["needs"] == []


@pytest.mark.parametrize(
    "template", ["{{ payload.request.url }}", "{{ payload }}", "{{ a.request }}"]
)
def test_a_template_cannot_reach_a_replaced_field(world, guarded, template):
    steps = [step("a"), step("m", "mask"), step("b", input={"x": template})]
    assert "use {{ m.clean }}" in world.quote(flow(*steps, payload={"request": {}})).json["error"]


def test_a_charge_that_has_not_landed_does_not_stop_a_task_that_pays_for_itself(world):
    world.token.balances[world.parts.wallet_address.lower()] = 0
    world.facilitator.instead = lambda _: reply(502)
    assert world.buy(flow(step("a", for_each=[1] * 50, input={"n": "{{ item }}"}))).status == 202
    world.facilitator.instead = None
    assert world.buy(flow(step("a"))).status == 200

    world.token.balances[world.parts.wallet_address.lower()] = 0  # that task's money is gone
    world.deploy(WorkflowFee=0)
    assert world.buy(flow(step("a"))).json["code"] == "wallet_low"
