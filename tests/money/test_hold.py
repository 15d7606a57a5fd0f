"""What a task owes and is owed, from its page in the ledger alone."""

import pytest

from pipeline_core.money.transfer import Paid, Refused, Transfer, Unknown
from pipeline_core.runs.model.account import Account, Edition, Fees, Progress, Stop
from pipeline_core.runs.model.call import CANCELED, INTERNAL_ERROR, Call

METERED = {"fees": Fees(task=300, call=20)}
PUBLISHED = {**METERED, "edition": Edition(name="w", version=1, markup=50)}


def transfer(amount, status="paid", final=True, valid_before=9):
    signed = {"payer": "a", "payee": "b", "nonce": "n", "signed_at": 0}
    return Transfer(amount=amount, status=status, final=final, valid_before=valid_before, **signed)


def pending(amount, **more):
    return transfer(amount, "pending", final=False, **more)


def call(payment=None, **fields):
    defaults = {"step": 0, "agent": "a", "status": "completed", "sent": True}
    return Call(payment=payment, **defaults | fields)


def account(*calls, **fields):
    """A task that failed, and was sold for 10,000."""
    sold = {"charge": transfer(10_000), "budget": 7000, "refund_fee": 500, "outcome": "failed"}
    return Account(
        task_id="t",
        network="n",
        created_at=0,
        steps=[Progress(agent="first")],
        calls={str(key): made for key, made in enumerate(calls)},
        **sold | fields,
    )


BOUGHT, DONE = call(transfer(1000)), {"outcome": "completed"}
REFUNDS = {
    "a failed list": (account(BOUGHT, call(transfer(2000, "unpaid"))), 8500, 0),
    "a list that cost more than its price": (account(call(transfer(9600))), 0, 0),
    "a completed list": (account(BOUGHT, **DONE), 0, 0),
    "a list sold without refunds": (account(BOUGHT, refund_fee=None), 0, 0),
    "a charge that never landed": (account(charge=transfer(10_000, "unpaid")), 0, 0),
    "a void sale that landed": (account(void=True, **PUBLISHED, **DONE), 10_000, 0),
    "our fault before any call": (account(stop=Stop(code=INTERNAL_ERROR)), 10_000, 0),
    "our fault after a call": (account(BOUGHT, stop=Stop(code=INTERNAL_ERROR)), 8500, 0),
    "canceled before any call": (account(stop=Stop(code=CANCELED)), 9500, 0),
    "a workflow": (account(BOUGHT, call(), call(sent=False), **METERED, **DONE), 8660, 0),
    "a workflow that used everything": (account(call(transfer(9680)), **METERED), 0, 0),
    "a lost call": (account(call(pending(9), failure=INTERNAL_ERROR), **METERED), 9700, 0),
    "a lost call that was paid": (
        account(call(transfer(1000), failure=INTERNAL_ERROR), **METERED),
        8680,
        0,
    ),
    "a published workflow": (account(BOUGHT, **PUBLISHED, **DONE), 8630, 50),
    "a published workflow that failed": (account(BOUGHT, **PUBLISHED), 8680, 0),
}


@pytest.mark.parametrize(("books", "refund", "payout"), REFUNDS.values(), ids=REFUNDS)
def test_the_caller_and_the_author_are_due_exact_amounts(books, refund, payout):
    assert (books.refund_due, books.payout_due) == (refund, payout)
    assert (books.outstanding("refund"), books.outstanding("payout")) == (refund, payout)


OWED = {
    "running: the rest of its budget": (account(BOUGHT, outcome=None, refund_fee=None), 6000),
    "ended: what is signed for": (account(BOUGHT, call(pending(700)), **DONE), 700),
    "a refund, which that would come out of": (account(BOUGHT, call(pending(700))), 8500),
    "a refund and a payout": (account(BOUGHT, **PUBLISHED, **DONE), 8680),
    "a payout, after the refund": (account(refund=transfer(9650), **PUBLISHED, **DONE), 50),
    "closed": (account(BOUGHT, closed=True), 0),
}


@pytest.mark.parametrize(("books", "owed"), OWED.values(), ids=OWED)
def test_the_wallet_keeps_back_the_most_that_a_task_can_still_pay_out(books, owed):
    assert books.owed == owed


@pytest.mark.parametrize(("cost", "subsidy"), [(9999, 0), (10_000, 0), (10_001, 1)])
def test_the_subsidy_is_what_agents_took_beyond_the_price(cost, subsidy):
    books = account(call(transfer(cost)))
    assert (books.subsidy_spent, books.subsidy_reserved, books.refunded) == (subsidy, 0, 0)


@pytest.mark.parametrize(
    ("books", "signed"),
    [
        (account(BOUGHT), (True, True)),
        (account(BOUGHT, call(pending(1))), (False, True)),
        (account(call(transfer(1, "unpaid", final=False))), (False, True)),
        (account(charge=transfer(10_000, final=False)), (False, False)),
        (account(outcome=None), (False, False)),
        (account(written_off=True), (False, False)),
    ],
)
def test_no_debt_is_signed_for_until_its_amount_is_final(books, signed):
    books.authorize_debt("refund", pending(5))
    books.authorize_debt("payout", pending(5))
    assert (bool(books.refund), bool(books.payout)) == signed


@pytest.mark.parametrize(
    ("books", "closes"),
    [
        (account(BOUGHT, **DONE), True),
        (account(call(pending(1)), **DONE), False),
        (account(BOUGHT), False),
        (account(BOUGHT, refund=transfer(8500)), True),
        (account(BOUGHT, refund=transfer(8500, final=False)), False),
        (account(BOUGHT, refund=transfer(8500, "unpaid"), written_off=True), True),
        (account(BOUGHT, refund=pending(8500), written_off=True), False),
        (account(refund=transfer(9650), **PUBLISHED, **DONE), False),
        (account(refund=transfer(9650), payout=transfer(50), **PUBLISHED, **DONE), True),
    ],
)
def test_an_account_closes_only_when_nothing_more_can_move(books, closes):
    books.close()
    assert books.closed == closes


@pytest.mark.parametrize(
    ("books", "written_off"),
    [
        (account(BOUGHT), True),
        (account(refund=transfer(9650), **PUBLISHED, **DONE), True),
        (account(BOUGHT, **DONE), False),
    ],
)
def test_only_a_debt_can_be_written_off(books, written_off):
    books.write_off()
    assert books.written_off == written_off


def test_a_step_goes_by_the_last_agent_tried_and_a_fan_out_by_its_first():
    assert account().agent_of(0) == "first"
    assert account(call(choice=1, agent="second"), call()).agent_of(0) == "second"

    fan_out = account(call(item=1), call(item=0, choice=1), call(item=0))
    assert fan_out.agent_of(0) == "first"
    assert [made.key for made in fan_out.calls_of(0)] == ["0-0", "0-0-f1", "0-1"]


@pytest.mark.parametrize(
    ("started", "ended", "ms"), [(10, 12.5, 2500), (10, 9, 0), (10, None, 0), (None, 10, 0)]
)
def test_a_step_lasts_from_its_start_to_its_end(started, ended, ms):
    assert Progress(agent="a", started_at=started, ended_at=ended).duration_ms == ms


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
