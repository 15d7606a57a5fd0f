"""Refunds and payouts as debts by address, and the journal that records them."""

import json
from collections import Counter

import pytest

from pipeline_core.infra import aws
from pipeline_core.infra.items import Items
from pipeline_core.money.journal import FUNDS, OPERATOR
from pipeline_core.money.ledger import EVER
from pipeline_core.protocol.networks import BASE, BASE_SEPOLIA
from tests.harness.parties import reply
from tests.harness.workflows import flow, kept, step
from tests.harness.world import CALLER
from tests.sales.test_published import AUTHOR, BY_NAME, publish

DAY = 86400
BLOCKED = reply(403, {"errorReason": "kyt_risk_detected"})
SKIPPING = flow(step("a", input={}), step("b", when="{{ a == `1` }}", input={}))


def sent_to(world, address):
    settlements = world.facilitator.settlements
    return [one.value for one in settlements if one.payee.lower() == address.lower()]


def balances(world):
    totals = Counter()
    for entry in world.parts.ledger.entries(0, EVER):
        totals.update(entry.postings)
    return {account: total for account, total in totals.items() if total}


def payout(world, task_id):
    return world.status(task_id)["payment"]["payout"]


def test_small_payouts_wait_for_each_other_and_are_not_tried_meanwhile(world):
    publish(world, markup=500)
    first = world.run(BY_NAME)["task_id"]
    for _ in range(3):
        world.sweep(after=60)
    assert (sent_to(world, AUTHOR), payout(world, first)["status"]) == ([], "pending")
    assert balances(world)[f"debt:{AUTHOR}"] == -500

    second = world.run(BY_NAME)["task_id"]
    assert sent_to(world, AUTHOR) == [1000]
    assert payout(world, first) == payout(world, second)
    assert (payout(world, first)["status"], payout(world, first)["amount"]) == ("paid", 500)
    assert balances(world) == {FUNDS: world.profit, OPERATOR: -world.profit}


def test_a_small_payout_that_nothing_joins_is_sent_after_a_week(world):
    publish(world, markup=400)
    world.facilitator.smallest = 1000
    task_id = world.run(BY_NAME)["task_id"]
    world.sweep(after=7 * DAY)

    assert (world.task(task_id).settled, world.token.balance(AUTHOR)) == (True, 1000)
    assert balances(world) == {FUNDS: world.profit, OPERATOR: -world.profit}


def test_an_authors_payouts_within_a_minute_go_out_together(world):
    publish(world)
    for _ in range(4):
        world.run(BY_NAME)
    world.sweep(after=60)
    assert sent_to(world, AUTHOR) == [5000, 15000]


def test_a_stuck_debt_is_tried_ever_less_often_and_gathers_the_rest_behind_it(world):
    publish(world)
    world.facilitator.instead = lambda signed: signed.payee.lower() == AUTHOR and BLOCKED
    for _ in range(3):
        world.run(BY_NAME)
        world.sweep(after=61)
    world.sweep(after=DAY)
    tries = len(sent_to(world, AUTHOR))
    for _ in range(5):
        world.sweep(after=3600)

    assert sent_to(world, AUTHOR) == [5000] * tries
    assert world.parts.ledger.holds_in(0) == []
    assert sum(world.parts.ledger.owed(BASE.id).values()) == 15000
    world.facilitator.instead = None
    for _ in range(3):
        world.sweep(after=DAY)
    assert (world.token.balance(AUTHOR), world.parts.ledger.owed(BASE.id)) == (15000, {})


def test_a_refund_goes_at_once_though_the_one_before_it_is_stuck(world):
    world.facilitator.instead = lambda signed: signed.payee == CALLER.address and BLOCKED
    world.run(SKIPPING)
    world.facilitator.instead = None
    assert world.run(SKIPPING)["payment"]["refund"]["status"] == "paid"


def test_a_refund_is_sent_on_the_network_that_its_task_was_paid_on(world):
    world.facilitator.instead = lambda signed: signed.payee == CALLER.address and reply(503)
    world.run(SKIPPING)
    world.facilitator.instead, networks = None, []
    world.deploy(Network=BASE_SEPOLIA.id)
    world.token.network = BASE_SEPOLIA
    world.internet["facilitator.example"] = lambda url, headers, body: (
        networks.append(json.loads(body)["paymentRequirements"]["network"])
        or world.facilitator(url, headers, body)
    )
    world.sweep(after=60)
    assert (networks, world.spent) == ([BASE.id], kept(1, 1000))


def test_a_task_from_another_network_buys_nothing_on_this_one(world):
    task_id = world.submit(SKIPPING)
    world.deploy(Network=BASE_SEPOLIA.id)
    world.work()
    assert ("another network" in world.status(task_id)["error"], world.a.earned) == (True, 0)


def test_a_release_that_meets_another_transaction_is_made_once(world, monkeypatch):
    task_id, client = world.submit(SKIPPING), aws.dynamodb()
    transact, conflicts = client.transact_write_items, [1, 2]

    def conflicting(**request):
        if conflicts and conflicts.pop():
            error = {"Code": "TransactionCanceledException"}
            reasons = [{"Code": "None"}, {"Code": "TransactionConflict"}]
            raise client.exceptions.ClientError(
                {"Error": error, "CancellationReasons": reasons}, ""
            )
        return transact(**request)

    monkeypatch.setattr(client, "transact_write_items", conflicting)
    world.work()
    world.parts.close_hold(task_id)
    assert (sent_to(world, CALLER.address), world.spent) == ([1250], kept(1, 1000))
    assert [entry.kind for entry in world.parts.ledger.entries(0, EVER)].count("hold") == 1


@pytest.mark.parametrize("shards", [1, 3])
def test_a_period_is_read_without_the_rest_of_the_history(world, monkeypatch, shards):
    world.deploy(Shards=shards)
    for _ in range(3):
        world.clock.sleep(DAY)
        began = world.clock.now()
        task_id = world.run({"pipeline": ["a"]})["task_id"]
    read, get = [], Items.get
    monkeypatch.setattr(Items, "get", lambda self, keys: read.append(keys) or get(self, keys))

    assert [entry.cause for entry in world.parts.ledger.entries(began, began + 1)] == [task_id]
    assert sum(len(keys) for asked in read for keys in asked.values()) == 1


def test_a_first_payout_goes_at_once_on_a_clock_that_never_stands_still(world):
    def now():
        world.clock.time += 1e-5
        return world.clock.time

    publish(world)
    world.clock.now = now
    world.run(BY_NAME)
    assert world.token.balance(AUTHOR) == 5000
