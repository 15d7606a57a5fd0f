"""Records, claims and the subsidy counter, on moto."""

import pytest

from pipeline_core.domain.account import Account, Paid, StepEntry, Transfer
from pipeline_core.domain.plan import Callback, Task
from pipeline_core.domain.task import Record
from pipeline_core.infra import aws
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.rawjson import Json
from pipeline_core.store import items
from pipeline_core.store.blobs import blob_for
from pipeline_core.store.claims import KEY_SECONDS, Claims, Ticket
from pipeline_core.store.items import Conflict
from pipeline_core.store.subsidy import Subsidy

NOW = 1_800_000_000
PAID = Paid("0x" + "ab" * 32, 30000)
SMALL = blob_for("t", Json(b"{}"))


def transfer(amount):
    return Transfer(
        payer="0xa", payee="0xb", amount=amount, nonce="0x1", signed_at=NOW, valid_before=NOW
    )


def new_record(task_id="t", steps=2, **task):
    account = Account(
        task_id=task_id,
        network=BASE.id,
        created_at=NOW,
        charge=transfer(30000),
        steps=[StepEntry(agent="a" * limits.AGENT_ID_LENGTH, budget=20000) for _ in range(steps)],
        subsidy_reserved=10000,
        refund_fee=2000,
    )
    return Record(
        account,
        Task(**{"session_id": "s", "payload": SMALL, "wiring": SMALL, "lifetime": 600, **task}),
    )


def running(records, record):
    record.settle_charge(PAID, NOW)
    record.begin()
    return records.create(record, [])


def ticket(nonce="0x1", key=None):
    return Ticket(BASE, "0xA", nonce, key, payment_hash=nonce, request_hash="r")


def test_a_change_made_to_a_stale_copy_is_made_again_to_the_fresh_one(records):
    stale = running(records, new_record())
    records.update(stale, lambda r: r.complete(0, SMALL, NOW))
    after = records.update(stale, lambda r: r.fail(0, StepFailure("late", "late"), NOW))

    assert (after.status, after.position) == ("running", 1)
    assert records.load("t") == after


def test_an_ended_task_never_changes_its_steps(records):
    ended = records.update(
        running(records, new_record()), lambda r: r.abort(StepFailure("x", "x"), NOW)
    )
    for change in (
        lambda r: r.complete(0, SMALL, NOW + 1),
        lambda r: r.abort(StepFailure("y", "y"), NOW + 1),
        lambda r: r.authorize(0, transfer(1), NOW),
        lambda r: r.note(0, PAID, ["warning"], 5),
        lambda r: r.void(NOW + 1),
    ):
        assert records.update(ended, change) is ended


def test_only_open_work_is_in_the_index(records):
    record = running(records, new_record(steps=1, callback=Callback(url="https://x.example/")))
    assert [work.owed for work in records.open_work()] == [28000]  # a refund, at worst
    assert list(records.open_work(created_before=NOW - 1)) == []

    record = records.update(record, lambda r: (r.complete(0, SMALL, NOW), r.account.close()))
    assert [work.owed for work in records.open_work()] == [0]  # the webhook
    assert list(records.erasable(NOW + 10**6)) == []

    records.update(record, lambda r: setattr(r.account, "webhook", "dead"))
    assert list(records.open_work()) == list(records.erasable(NOW + 3 * 86400 - 1)) == []
    assert list(records.erasable(NOW + 3 * 86400 + 1)) == ["t"]


def test_the_largest_task_fits_in_an_item(records):
    blob = blob_for("t", Json(b'"%s"' % (b"x" * (limits.INLINE_BLOB_BYTES - 2))))
    callback = Callback(url="🎉" * limits.URL_LENGTH, secret="🎉" * limits.SECRET_LENGTH)
    record = new_record(steps=limits.STEPS, payload=blob, wiring=blob, callback=callback)
    record.live.warnings = ["🎉" * limits.ERROR_LENGTH] * limits.STEPS * 3
    record = running(records, record)
    for index in range(limits.STEPS):
        record = records.update(record, lambda r, index=index: r.complete(index, blob, NOW))

    stored = items.get({records.tasks_table: ["t"]})["t"]
    assert 200_000 < len(stored["document"].encode()) < 390_000


def test_an_item_from_a_later_release_is_not_misread(records):
    running(records, new_record())
    aws.dynamodb().update_item(
        TableName=records.ledger_table,
        Key={"pk": {"S": "task#t"}},
        AttributeUpdates={"format": {"Value": {"N": "2"}}},
    )
    with pytest.raises(ValueError, match="later release"):
        records.load("t")


def test_a_second_claim_on_an_authorization_or_a_key_stores_nothing(records):
    claims, first = Claims(records), ticket(key="k")
    nothing = claims.look_up(first, NOW)
    claims.claim(first, new_record("first"), nothing)

    for rival in (ticket(), ticket("0x2", "k")):
        with pytest.raises(Conflict):
            claims.claim(rival, new_record("second"), nothing)
    assert records.load("second") is None


def test_a_key_lapses_after_a_day_and_an_authorization_never(records):
    claims, first, second = Claims(records), ticket(key="k"), ticket("0x2", "k")
    claims.claim(first, new_record("first"), claims.look_up(first, NOW))
    assert claims.look_up(second, NOW + KEY_SECONDS - 1).on_key

    claims.claim(second, new_record("second"), claims.look_up(second, NOW + KEY_SECONDS))
    assert claims.look_up(first, NOW + 400 * 86400).on_authorization.record.task_id == "first"


def test_reserving_and_releasing_subsidy_are_safe_to_repeat(records):
    subsidy = Subsidy(records.ledger_table, daily_cap=20000)
    one, two, three = (new_record(name).account for name in "123")
    assert [subsidy.reserve(account) for account in (one, one, two, three)] == [
        True,
        True,
        True,
        False,
    ]

    subsidy.release(one)
    subsidy.release(one)
    subsidy.release(three)  # it holds nothing
    assert [subsidy.reserve(account) for account in (three, one)] == [True, False]


def test_subsidy_is_released_though_the_caller_paid_more_than_the_price(records):
    subsidy, record = Subsidy(records.ledger_table, daily_cap=10000), new_record()
    subsidy.reserve(record.account)
    record.settle_charge(Paid(PAID.transaction, 55000), NOW)
    subsidy.release(record.account)
    assert subsidy.reserve(new_record("next").account)
