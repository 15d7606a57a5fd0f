"""What every task shares: the indexes, the counters and the sweep."""

from unittest.mock import Mock

from pipeline_core.infra import aws
from tests.harness.workflows import failing
from tests.harness.world import CALLBACK, WALLET

A = {"pipeline": ["a"]}


def test_a_sale_lists_no_open_holds_while_the_wallet_covers_the_bound(world, monkeypatch):
    world.sweep(after=0)
    monkeypatch.delattr(type(world.parts.ledger), "holds_in")
    assert [world.buy(A).status for _ in range(3)] == [200] * 3


def test_the_bound_counts_older_tasks_and_those_sold_since_the_sweep(world):
    world.add_seller("dear", 60000)
    body = {"pipeline": ["dear"]}
    world.token.balances[WALLET.address.lower()] = 60000  # with their prices, enough for two
    world.submit(body)
    world.parts.sweep(world.clock.now())
    assert [world.buy(body).json.get("code") for _ in range(2)] == [None, "wallet_low"]


def test_a_bound_that_errs_high_refuses_nobody(world):
    world.token.balances[WALLET.address.lower()] = 0
    world.sweep(after=0)
    world.a.work = failing
    for _ in range(3):
        world.run(A)
        world.clock.sleep(130)
        world.parts.close_hold(world.executions.started[-1])
    assert world.spent == 6000


def test_each_shard_has_its_own_sweep_and_its_share_of_the_subsidy(world):
    world.add_seller("dear", 40000)
    world.deploy(Shards=2, DailySubsidyCap=40000)
    body = {"pipeline": ["dear"], "callback_url": CALLBACK, "callback_secret": "s"}
    sold = []
    while len(sold) < 4:
        sold += [a.json["task_id"] for a in [world.buy(body)] if a.status == 200]
    assert sorted(world.task(task_id).hold.shard for task_id in sold) == [0, 0, 1, 1]
    assert world.buy(body).json["code"] == "subsidy_cap_reached"

    world.executions.states.clear()
    world.executions.started.clear()
    asked = []
    world.parts.events.ask_for_sweep = asked.append
    world.sweep(after=60)
    assert (asked, len(world.receiver.deliveries)) == ([1], 2)
    world.parts.sweep(world.clock.now(), shard=1)
    world.work()
    assert len(world.receiver.deliveries) == 4


def test_polling_reads_each_result_once(world, monkeypatch):
    first = world.run({"pipeline": ["a", "b"]})
    dynamodb = aws.dynamodb()
    monkeypatch.setattr(dynamodb, "batch_get_item", get := Mock(wraps=dynamodb.batch_get_item))

    assert (world.status(first["task_id"]), get.call_count) == (first, 1)
