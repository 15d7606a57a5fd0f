"""What the stack's parameters change: the subsidy, prices and refunds."""

import pytest

from tests.harness.proxy import replying, unsettled
from tests.harness.taps import Tap
from tests.harness.world import WALLET

A, COSTLY = {"pipeline": ["a"]}, {"pipeline": ["a", "dear"]}
TREASURY = "0x" + "77" * 20


@pytest.fixture(autouse=True)
def dear(world):
    """With it a list costs 40000, which at the flat price takes 10000 of subsidy."""
    return world.add_seller("dear", 39000)


def test_the_daily_cap_counts_only_what_is_spent(world):
    world.deploy(DailySubsidyCap=20000)
    Tap(world, "a").on_paid(replying(400))
    unspent = world.run(COSTLY)["task_id"]
    world.sweep(after=130)
    assert world.task(unspent).hold.subsidy_spent == 0

    assert [world.run(COSTLY)["status"] for _ in range(2)] == ["completed"] * 2
    before, refused = world.spent, world.buy(COSTLY)
    assert (refused.status, refused.json["code"]) == (503, "subsidy_cap_reached")
    assert world.spent == before
    assert world.run(A)["status"] == "completed"  # it needs no subsidy

    assert 0 < int(refused.headers["Retry-After"]) <= 86400
    world.clock.sleep(int(refused.headers["Retry-After"]))
    assert world.run(COSTLY)["status"] == "completed"


@pytest.mark.parametrize(("body", "price"), [(A, 30000), (COSTLY, 45000)])
def test_cost_plus_charges_the_cost_and_a_margin_above_the_flat_price(world, body, price):
    world.deploy(PricingMode="cost_plus")
    assert world.quote(body).json["price"] == price
    assert (world.run(body)["status"], world.spent) == ("completed", price)


def test_a_refund_waits_until_an_unused_authorization_has_expired(world):
    agent = Tap(world, "a")
    agent.on_paid(replying(400))
    task_id = world.run(A)["task_id"]
    world.sweep(after=int(agent.paid[0].authorization["validBefore"]) - world.clock.now() - 1)
    assert world.sent(task_id, "refund") is None

    world.sweep(after=1)
    status = world.status(task_id)
    assert status["steps"][0]["payment"]["status"] == "unpaid"
    assert status["payment"]["refund"] == {
        "status": "paid",
        "amount": 28000,
        "transaction": world.token.used[world.sent(task_id, "refund").id].transaction,
    }
    assert world.spent == 2000


def test_with_refunds_off_a_failure_returns_nothing(world):
    world.deploy(RefundPolicy="none")
    Tap(world, "dear").on_paid(replying(400))
    status = world.run(COSTLY)
    world.sweep(after=130)

    assert (status["status"], status["payment"]["refund"]) == ("partial", None)
    assert (world.sent(status["task_id"], "refund"), world.spent) == (None, 30000)


@pytest.mark.parametrize(("minimum", "refunded"), [(0, 500), (1000, 1000)])
def test_a_small_refund_is_topped_up_only_if_the_facilitator_calls_it_too_low(
    world, caplog, minimum, refunded
):
    def refusing_dust(seen, forward):
        dust = int(seen.json["paymentRequirements"]["amount"]) < minimum
        return unsettled(400, "amount_too_low")(seen, forward) if dust else forward()

    world.deploy(Price=3500)
    Tap(world, "facilitator").behave = refusing_dust
    Tap(world, "b").on_paid(replying(400))
    task_id = world.run({"pipeline": ["a", "b"]})["task_id"]
    world.sweep(after=130)

    assert (
        world.task(task_id).hold.due("refund"),
        world.sent(task_id, "refund").moved,
        world.spent,
    ) == (
        500,
        refunded,
        3500 - refunded,
    )
    logged = str([vars(record) for record in caplog.records])
    assert ("amount_too_low" in logged) == bool(minimum)


def test_a_wallet_too_low_for_a_task_and_what_it_owes_is_503(world):
    world.deploy(PayTo=TREASURY, RefundPolicy="none")
    world.token.balances[WALLET.address.lower()] = 1500
    Tap(world, "a").on_paid(replying(400))  # its unused authorization stays owed
    assert world.run(A)["status"] == "failed"
    refused = world.buy(A)
    assert (refused.status, refused.json["code"]) == (503, "wallet_low")
    assert (refused.headers["Retry-After"], world.spent) == ("60", 30000)

    world.token.balances[WALLET.address.lower()] = 1_000_000
    assert world.run(A)["status"] == "completed"


def test_a_disabled_agent_is_unknown(world):
    world.entries["shield"] = {"enabled": False}
    world.deploy()
    assert world.post({"pipeline": ["shield"]}).json["code"] == "unknown_agent"
