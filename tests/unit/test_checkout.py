"""Races in a sale that are too narrow to aim at through the sandbox."""

import threading
import time
from types import SimpleNamespace

import pytest

from pipeline_core.domain.account import Paid
from pipeline_core.protocol.errors import Rejection
from pipeline_core.services import sell as invoking
from pipeline_core.services.reserve_funds import Treasury
from pipeline_core.store.tasks import OpenWork
from tests.unit.test_storage import new_record


def test_a_paid_caller_gets_the_task_id_though_aws_hangs(monkeypatch):
    outage, record = threading.Event(), new_record()
    monkeypatch.setattr(invoking, "start_execution", lambda *_: outage.wait())
    checkout = SimpleNamespace(
        records=SimpleNamespace(update=lambda *_: outage.wait()),
        settings=SimpleNamespace(state_machine_arn=""),
    )
    try:
        deadline = time.time() - 2.9
        assert invoking.Checkout._book(checkout, record, Paid("0x1", 1), deadline) is record
        invoking.Checkout._start(checkout, record, deadline)
    finally:
        outage.set()


def test_money_paid_out_between_the_two_reads_of_the_wallet_is_not_counted_as_spare():
    # The wallet holds 40000 and owes all of it, and pays it out just after the first read.
    readings = iter([40000, 0])
    chain = SimpleNamespace(balance=lambda _: next(readings))
    records = SimpleNamespace(open_work=lambda: [OpenWork("other", next(readings))])

    with pytest.raises(Rejection, match="too low"):
        Treasury("0xwallet", chain, records, subsidy=None).reserve(new_record().account)
