"""What a hold owes and keeps, from its amounts alone."""

import pytest

from pipeline_core.money import journal
from pipeline_core.money.hold import Cost, Fees, Hold, Markup, Share
from pipeline_core.money.transfer import Paid, Refused, Transfer, Unknown

METERED = {"fees": Fees(task=300, call=20)}
PUBLISHED = {**METERED, "markup": Markup(author="w", amount=50)}


def transfer(amount, status="paid", final=True, valid_before=9):
    signed = {"network": "n", "payer": "a", "payee": "b", "nonce": "n", "signed_at": 0}
    return Transfer(amount=amount, status=status, final=final, valid_before=valid_before, **signed)


def pending(amount, **more):
    return transfer(amount, "pending", final=False, **more)


def call(payment=None, reached=True):
    return Cost(payment=payment, reached=reached)


def hold(*costs, **fields):
    """Of a task that failed, and was sold for 10,000."""
    sold = {"charge": transfer(10_000), "budget": 7000, "refund_fee": 500, "ending": "undelivered"}
    posted = {str(key): cost for key, cost in enumerate(costs)}
    return Hold(id="t", network="n", created_at=0, costs=posted, **sold | fields)


BOUGHT, DONE = call(transfer(1000)), {"ending": "delivered"}
REFUNDS = {
    "a failed list": (hold(BOUGHT, call(transfer(2000, "unpaid"))), 8500, 0),
    "a list that cost more than its price": (hold(call(transfer(9600))), 0, 0),
    "a completed list": (hold(BOUGHT, **DONE), 0, 0),
    "a list sold without refunds": (hold(BOUGHT, refund_fee=None), 0, 0),
    "a charge that never landed": (hold(charge=transfer(10_000, "unpaid")), 0, 0),
    "a void sale that landed": (hold(void=True, **PUBLISHED, **DONE), 10_000, 0),
    "our fault before any call": (hold(ending="abandoned"), 10_000, 0),
    "canceled before any call": (hold(), 9500, 0),
    "a workflow": (hold(BOUGHT, call(), call(reached=False), **METERED, **DONE), 8660, 0),
    "a workflow that used everything": (hold(call(transfer(9680)), **METERED), 0, 0),
    "a lost call": (hold(call(pending(9), reached=False), **METERED), 9700, 0),
    "a lost call that was paid": (hold(call(transfer(1000), reached=False), **METERED), 8680, 0),
    "a published workflow": (hold(BOUGHT, **PUBLISHED, **DONE), 8630, 50),
    "a published workflow that failed": (hold(BOUGHT, **PUBLISHED), 8680, 0),
}


@pytest.mark.parametrize(("held", "refund", "payout"), REFUNDS.values(), ids=REFUNDS)
def test_the_caller_and_the_author_are_due_exact_amounts(held, refund, payout):
    assert (held.due("refund"), held.due("payout")) == (refund, payout)


RELEASED = {"refund": Share(payee="a", amount=9650, debt="d")}
OWED = {
    "running: the rest of its budget": (hold(BOUGHT, ending=None, refund_fee=None), 6000),
    "ended: what is signed for": (hold(BOUGHT, call(pending(700)), **DONE), 700),
    "a refund, which that would come out of": (hold(BOUGHT, call(pending(700))), 8500),
    "a refund and a payout": (hold(BOUGHT, **PUBLISHED, **DONE), 8680),
    "a payout, after the refund": (hold(shares=RELEASED, **PUBLISHED, **DONE), 50),
    "closed": (hold(BOUGHT, closed=True), 0),
}


@pytest.mark.parametrize(("held", "owed"), OWED.values(), ids=OWED)
def test_the_wallet_keeps_back_the_most_that_a_task_can_still_pay_out(held, owed):
    assert held.owed == owed


@pytest.mark.parametrize(("cost", "subsidy"), [(9999, 0), (10_000, 0), (10_001, 1)])
def test_the_subsidy_is_what_agents_took_beyond_the_price(cost, subsidy):
    assert hold(call(transfer(cost))).subsidy_spent == subsidy


@pytest.mark.parametrize(
    ("held", "closes"),
    [
        (hold(BOUGHT), True),
        (hold(BOUGHT, call(pending(1))), False),
        (hold(call(transfer(1, "unpaid", final=False))), False),
        (hold(charge=transfer(10_000, final=False)), False),
        (hold(ending=None), False),
        (hold(closed=True), False),
    ],
)
def test_nothing_is_released_until_every_amount_is_final(held, closes):
    assert held.can_close == closes


def test_an_entry_that_does_not_sum_to_zero_cannot_be_made():
    with pytest.raises(ValueError, match="sum to zero"):
        journal.of_hold(hold(BOUGHT))  # whose refund has not been released


def test_a_transfer_covers_every_signature_until_the_chain_has_the_last_word():
    payment = pending(500, valid_before=20)
    payment.cover(pending(700, valid_before=10))
    payment.cover(pending(600, valid_before=30))
    payment.hear(Refused("so it says"))
    payment.resolve(Unknown())
    assert payment == transfer(700, "unpaid", final=False, valid_before=30)

    payment.resolve(Paid("0x1", 600))
    payment.cover(pending(900, valid_before=40))
    payment.hear(Refused("late"))
    payment.resolve(Paid("0x2", 1))
    assert (payment.moved, payment.transaction, payment.valid_before) == (600, "0x1", 30)
