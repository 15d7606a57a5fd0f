"""USDC that reaches the wallet with no cause of ours, such as another Pipeline's refund."""

import uuid

import pytest

from pipeline_core.money.ledger import EVER
from pipeline_core.money.transfer import derive_nonce
from pipeline_core.protocol import wire
from tests.harness.operating import open_command, reported
from tests.harness.parties import reply
from tests.harness.workflows import failing, flow, kept, step
from tests.harness.world import WALLET

BLOCKED = reply(403, {"errorReason": "kyt_risk_detected"})
INNER = str(uuid.uuid4())


@pytest.fixture
def nested(world):
    answer = {"task_id": INNER, "status": "completed", "final_output": 1}
    return world.add_seller("nested", price=9000, work=lambda _: answer)


def send(world, payer, amount, nonce=None):
    world.token.balances[payer] += amount
    times = {"valid_after": 0, "valid_before": int(world.clock.now()) + 60}
    nonce = nonce or derive_nonce(INNER, "refund")
    signed = wire.Authorization(
        payer=payer, payee=WALLET.address, value=amount, nonce=nonce, **times
    )
    return world.token.move(signed)


def sweeps(world):
    for _ in range(3):
        world.sweep(after=70)


def funds(world):
    return sum(entry.postings["funds"] for entry in world.parts.ledger.entries(0, EVER))


@pytest.mark.parametrize(("given", "passed_on"), [(4000, 4000), (20_000, 9000)])
def test_a_sellers_refund_is_passed_on_once_up_to_what_its_call_cost(
    world, nested, given, passed_on
):
    task_id = world.run(flow(step("nested", "nested", input={})))["task_id"]
    send(world, nested.pay_to, given)
    sweeps(world)

    [shown] = world.status(task_id)["payment"]["passed_on"]
    assert (shown["status"], shown["amount"]) == ("paid", passed_on)
    assert (world.spent, funds(world)) == (kept(1, 9000) - passed_on, world.profit)


@pytest.mark.parametrize(("last", "spent"), [(dict, 30_000), (failing, 2000 + 5000)])
def test_a_list_gets_it_only_if_the_call_came_out_of_its_refund(world, nested, last, spent):
    world.a.work = last
    world.run({"pipeline": ["nested", "a"]})
    send(world, nested.pay_to, 4000)
    for _ in range(2):
        sweeps(world)
    assert (world.spent, funds(world)) == (spent, world.profit)


def test_other_money_is_journalled_as_the_operators_and_a_charge_is_not(
    world, nested, monkeypatch, capsys
):
    world.run(flow(step("nested", "nested", input={})))
    send(world, nested.pay_to, 4000)
    send(world, "0x" + "99" * 20, 70_000, "0x" + "01" * 32)
    sweeps(world)

    sums = reported(open_command(world, monkeypatch, capsys)("ledger", "--json"))
    assert (sums["cost"], sums["refunds"], sums["arrived"]) == (5000, 4000, 70_000)
    assert sums["margin"] + sums["arrived"] == funds(world) == world.profit


@pytest.mark.parametrize(("last", "spent"), [(dict, 30_000), (failing, 2000 + 5000)])
def test_a_list_gets_the_same_if_it_arrives_before_the_end(world, nested, last, spent):
    world.a.work = last
    world.submit({"pipeline": ["nested", "a"]})
    world.step()
    send(world, nested.pay_to, 4000)
    for _ in range(3):
        sweeps(world)
    assert (world.spent, funds(world)) == (spent, world.profit)


def test_one_that_cannot_be_passed_on_can_be_written_off(world, nested, monkeypatch, capsys):
    task_id = world.run(flow(step("nested", "nested", input={})))["task_id"]
    world.facilitator.instead = lambda _: BLOCKED
    send(world, nested.pay_to, 4000)
    sweeps(world)

    pipeline = open_command(world, monkeypatch, capsys)
    [debt] = reported(pipeline("write-off", task_id, "--yes", "--json"))["written_off"]
    assert (debt["kind"], debt["amount"]) == ("refund", 4000)
