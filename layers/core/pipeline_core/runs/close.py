"""Closing an ended task's account: confirm its transfers, release its subsidy, pay its debts.

Any part may be repeated or cut short. The sweep asks again until the account is closed.
"""

from typing import get_args

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger, measure
from pipeline_core.infra.threads import side_by_side
from pipeline_core.money.chain.chain import Chain, ChainDown
from pipeline_core.money.facilitator import SMALLEST_TRANSFER, Facilitator, may_be_too_small
from pipeline_core.money.sending import send_transfer
from pipeline_core.money.subsidy import Subsidy
from pipeline_core.money.transfer import Paid, Refused, Settlement, Transfer, Unknown, derive_nonce
from pipeline_core.protocol.signing import Signer
from pipeline_core.runs.model.account import Account, Debt
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.store.tasks import Tasks, log_as

_VALID_SECONDS = 300
_READING_SECONDS = 25  # what is not read by then waits for the next run
_READERS = 4


@part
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
        if not task.account.unconfirmed:  # or its cost could still change
            self.subsidy.release(task.account)
        for debt in get_args(Debt):
            if task.account.is_known(debt) and not task.account.is_cleared(debt):
                task = self._pay(task, debt)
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

    def _pay(self, task: Task, debt: Debt) -> Task:
        """The nonce comes from the task, so the token accepts one transfer however many we sign."""
        account, earlier = task.account, task.account.transfer_for(debt)
        due = account.outstanding(debt)
        outcome = self._verdict(earlier) if earlier else Unknown()
        if account.written_off and earlier:  # its last signature must be used or expire
            return self.tasks.update(task, lambda t: t.account.end_debt(debt, outcome))
        amount = earlier.amount if earlier else due
        if not isinstance(outcome, Paid):
            task, outcome = self._send(task, debt, amount)
        if may_be_too_small(amount, outcome) and amount < (more := _topped_up(account, debt)):
            logger.info(f"The {debt} is under the facilitator's minimum", settlement=repr(outcome))
            task, outcome = self._send(task, debt, more)
        if not isinstance(outcome, Paid):
            logger.warning(f"The {debt} has not landed", settlement=repr(outcome))
            return task
        return self.tasks.update(task, lambda t: t.account.end_debt(debt, outcome))

    def _send(self, task: Task, debt: Debt, amount: int) -> tuple[Task, Settlement]:
        now, edition = int(self.clock.now()), task.account.edition
        author = edition.author if edition and debt == "payout" else None
        transfer = Transfer(
            payer=self.wallet.address,
            payee=author or task.account.charge.payer,
            amount=amount,
            nonce=derive_nonce(task.id, debt),
            signed_at=now,
            valid_before=now + _VALID_SECONDS,
        )
        task = self.tasks.update(task, lambda draft: draft.account.authorize_debt(debt, transfer))
        if task.account.written_off:
            return task, Refused("written off")
        return task, send_transfer(transfer, self.wallet, self.chain.network, self.facilitator)


def _topped_up(account: Account, debt: Debt) -> int:
    """The fee makes up the difference, but never the operator's own money."""
    other: Debt = "payout" if debt == "refund" else "refund"
    due = account.payout_due if debt == "refund" else account.refund_due
    promised = max(due, sent.amount if (sent := account.transfer_for(other)) else 0)
    return min(SMALLEST_TRANSFER, account.charge.amount - account.cost - promised)


def _report(account: Account) -> None:
    revenue, cost, refunded = account.charge.moved, account.cost, account.refunded
    paid_out = account.payout.moved if account.payout else 0
    logger.info("Account closed", revenue=revenue, cost=cost, refunded=refunded, paid_out=paid_out)
    measure(Revenue=revenue, Cost=cost, Refunds=refunded, Payouts=paid_out)
