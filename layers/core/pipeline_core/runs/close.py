"""Closing an ended task's hold: confirm its transfers, release the rest, and send what is due.

Any part may be repeated or cut short. The sweep asks again until the hold is closed.
"""

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger, measure
from pipeline_core.infra.threads import side_by_side
from pipeline_core.money.chain.chain import Chain, ChainDown
from pipeline_core.money.debt import Debt
from pipeline_core.money.hold import Hold
from pipeline_core.money.pay_debt import PayDebt
from pipeline_core.money.subsidy import Subsidy
from pipeline_core.money.transfer import Settlement, Transfer, Unknown
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.store.tasks import Tasks, log_as

_READING_SECONDS = 25  # what is not read by then waits for the next run
_READERS = 4


@part
class CloseHold:
    tasks: Tasks
    subsidy: Subsidy
    chain: Chain
    pay_debt: PayDebt
    clock: Clock

    def __call__(self, task_id: str) -> None:
        task = log_as(self.tasks.require(task_id))
        if not task.hold.ending or task.hold.closed:
            return
        verdicts, sealed = self._verdicts(task.hold), list[Debt]()

        def confirm(draft: Task) -> None:
            for transfer in draft.hold.unconfirmed:
                transfer.resolve(verdicts[transfer.id])

        def close(draft: Task) -> None:
            confirm(draft)
            if draft.hold.can_close:  # or its cost could still change
                self.subsidy.release(draft.hold)
            release = self.tasks.ledger.release(draft.hold, self.pay_debt.wallet.address)
            draft.unstored, sealed[:] = draft.unstored + release.writes, release.sealed

        if (hold := self.tasks.update(task, close).hold).closed:
            _report(hold)
        side_by_side(self.pay_debt.send, sealed)

    def _verdicts(self, hold: Hold) -> dict[tuple[str, str], Settlement]:
        """Each transfer is asked about by itself, so one that can't be read holds up no other."""
        deadline = self.clock.now() + _READING_SECONDS

        def ask(transfer: Transfer) -> Settlement:
            verdict = self.chain.charge_verdict if transfer is hold.charge else self.chain.verdict
            try:
                return verdict(transfer) if self.clock.now() < deadline else Unknown()
            except ChainDown as down:
                logger.warning("The RPC node is down", cause=str(down))
                return Unknown()

        verdicts = side_by_side(ask, hold.unconfirmed, _READERS)
        return {one.id: verdict for one, verdict in zip(hold.unconfirmed, verdicts, strict=True)}


def _report(hold: Hold) -> None:
    revenue, refunded, paid_out = hold.charge.moved, hold.due("refund"), hold.due("payout")
    logger.info(
        "Hold closed", revenue=revenue, cost=hold.cost, refunded=refunded, paid_out=paid_out
    )
    measure(Revenue=revenue, Cost=hold.cost, Refunds=refunded, Payouts=paid_out)
