"""Closing an ended task's account: confirm its transfers, release its subsidy, refund its caller.

Any part may be repeated or cut short. The sweep asks again until the account is closed.
"""

from dataclasses import dataclass

from pipeline_core.domain.account import Account
from pipeline_core.domain.task import Task
from pipeline_core.domain.transfer import Paid, Refused, Settlement, Transfer, Unknown, derive_nonce
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.infra.threads import side_by_side
from pipeline_core.payments.chain import Chain, ChainDown
from pipeline_core.payments.facilitator import AMOUNT_TOO_LOW, Facilitator
from pipeline_core.payments.sending import send_transfer
from pipeline_core.protocol.signing import Signer
from pipeline_core.store.subsidy import Subsidy
from pipeline_core.store.tasks import Tasks

_REFUND_VALID_SECONDS = 300
_SMALLEST_TRANSFER = 1000
_READING_SECONDS = 25  # what is not read by then waits for the next run
_READERS = 4


@dataclass(frozen=True)
class CloseAccount:
    tasks: Tasks
    subsidy: Subsidy
    chain: Chain
    facilitator: Facilitator
    wallet: Signer
    clock: Clock

    def __call__(self, task_id: str) -> None:
        task = log_as(self.tasks.require(task_id))
        if not task.account.outcome or task.account.closed:
            return
        task = self._confirm(task)
        if task.account.unconfirmed:  # so the cost, and the refund, could still change
            return
        self.subsidy.release(task.account)
        if not task.account.settled:
            task = self._refund(task)
        if task.account.settled:
            task = self.tasks.update(task, lambda draft: draft.account.close())
            _report(task.account)

    def _confirm(self, task: Task) -> Task:
        """Each transfer is asked about by itself, so one that can't be read holds up no other."""
        account, deadline = task.account, self.clock.now() + _READING_SECONDS

        def ask(transfer: Transfer) -> Settlement:
            in_time = self.clock.now() < deadline
            return self._verdict(transfer, transfer is account.charge) if in_time else Unknown()

        transfers = account.unconfirmed
        verdicts = side_by_side(ask, transfers, _READERS)
        by_id = {
            transfer.id: verdict for transfer, verdict in zip(transfers, verdicts, strict=True)
        }

        def confirm(draft: Task) -> None:
            for transfer in draft.account.unconfirmed:
                transfer.resolve(by_id[transfer.id])

        return self.tasks.update(task, confirm)

    def _verdict(self, transfer: Transfer, is_charge: bool = False) -> Settlement:
        try:
            return (self.chain.charge_verdict if is_charge else self.chain.verdict)(transfer)
        except ChainDown as down:
            logger.warning("The RPC node is down", cause=str(down))
            return Unknown()

    def _refund(self, task: Task) -> Task:
        """The nonce comes from the task, so the token accepts one refund however many we sign."""
        account, earlier = task.account, task.account.refund
        outcome = self._verdict(earlier) if earlier else Unknown()
        if account.written_off and earlier:  # its last signature must be used or expire
            return self.tasks.update(task, lambda t: t.account.end_refund(outcome))
        if not isinstance(outcome, Paid):
            task, outcome = self._send(task, earlier.amount if earlier else account.refund_due)
        if isinstance(outcome, Refused) and outcome.reason == AMOUNT_TOO_LOW:
            logger.info("The refund is under the facilitator's minimum", reason=outcome.reason)
            # The fee makes up the difference, but never the operator's own money.
            raised = min(_SMALLEST_TRANSFER, account.charge.amount - account.cost)
            task, outcome = self._send(task, max(raised, account.refund_due))
        if not isinstance(outcome, Paid):
            logger.warning("The refund has not landed", settlement=repr(outcome))
            return task
        return self.tasks.update(task, lambda t: t.account.end_refund(outcome))

    def _send(self, task: Task, amount: int) -> tuple[Task, Settlement]:
        now = int(self.clock.now())
        refund = Transfer(
            payer=self.wallet.address,
            payee=task.account.charge.payer,
            amount=amount,
            nonce=derive_nonce(task.id, "refund"),
            signed_at=now,
            valid_before=now + _REFUND_VALID_SECONDS,
        )
        task = self.tasks.update(task, lambda draft: draft.account.authorize_refund(refund))
        if task.account.written_off:
            return task, Refused("written off")
        return task, send_transfer(refund, self.wallet, self.chain.network, self.facilitator)


def _report(account: Account) -> None:
    revenue, cost, refunded = account.charge.moved, account.cost, account.refunded
    logger.info("Account closed", revenue=revenue, cost=cost, refunded=refunded)
    measure(Revenue=revenue, Cost=cost, Refunds=refunded)
