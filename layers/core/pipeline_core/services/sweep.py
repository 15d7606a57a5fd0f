"""The sweep: each minute, pick up whatever a dead process left. It never signs or settles."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from pipeline_core.domain.account import Account
from pipeline_core.domain.task import Record
from pipeline_core.infra.settings import Settings
from pipeline_core.infra.telemetry import log_as, log_only, logger, measure
from pipeline_core.payments.address import wallet_address
from pipeline_core.payments.chain import Chain, ChainDown
from pipeline_core.runtime.executions import announce, execution_state, start_execution
from pipeline_core.services.finish import finish
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.tasks import Records

# Longer than an invoke or a webhook's three attempts can take, so live work is left alone.
GRACE_SECONDS = 40
_WORK_SECONDS = 45  # what doesn't fit waits for the next sweep
_THREADS = 16
_T = TypeVar("_T")


@dataclass(frozen=True)
class Sweep:
    settings: Settings
    records: Records
    blobs: Blobs
    chain: Chain

    def run(self, now: float) -> None:
        deadline = time.time() + _WORK_SECONDS
        stale = [w.task_id for w in self.records.open_work(created_before=now - GRACE_SECONDS)]
        accounts = _each(stale, lambda task_id: self._revive(task_id, now), deadline)
        _each(list(self.records.erasable(now)), self._erase, deadline)
        unknown = [a.created_at for a in accounts if a.charge.status == "pending"]
        owed = [a.ended_at or now for a in accounts if a.outcome and not a.closed]
        measure(
            Sweeps=1,
            UnknownPaymentAge=now - min(unknown, default=now),
            RefundOwedAge=now - min(owed, default=now),
        )
        try:
            measure(WalletBalance=self.chain.balance(wallet_address(self.settings)))
        except ChainDown as down:
            logger.warning("The RPC node is down", cause=str(down))

    def _revive(self, task_id: str, now: float) -> Account:
        record = self.records.require(task_id)
        log_as(record)
        account, bus = record.account, self.settings.event_bus
        if account.ended_at is None:
            self._resume(record)
        elif now - account.ended_at >= GRACE_SECONDS:
            if account.webhook == "owed":
                announce(bus, "Webhook Overdue", record)
            if not account.closed:
                announce(bus, "Books Overdue", record)
        return account

    def _resume(self, record: Record) -> None:
        machine = self.settings.state_machine_arn
        match execution_state(machine, record.task_id):
            case "missing":
                logger.warning("Starting a task that its invoke left behind")
                start_execution(machine, record)
            case "over":
                finish(record.task_id, self.records, self.settings.event_bus)

    def _erase(self, task_id: str) -> None:
        self.blobs.erase(task_id)  # first, while the item is still there to remind us
        self.records.erase(task_id)


def _each(task_ids: list[str], visit: Callable[[str], _T], deadline: float) -> list[_T]:
    """Visit tasks side by side. One that fails must not hold up the rest."""

    def guarded(task_id: str) -> list[_T]:
        log_only(task_id=task_id)
        try:
            return [visit(task_id)] if time.time() < deadline else []
        except Exception:  # noqa: BLE001
            logger.exception("Could not sweep a task")
            measure(SweepErrors=1)
            return []

    with ThreadPoolExecutor(_THREADS) as pool:
        return [result for results in pool.map(guarded, task_ids) for result in results]
