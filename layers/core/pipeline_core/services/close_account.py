"""Closing an ended task's account: confirm its transfers, refund its caller, release its subsidy.

Any part may be repeated or cut short. The sweep asks again until the account is closed.
"""

import time
from dataclasses import dataclass

from pipeline_core.domain.account import Paid, Settlement, Transfer, derive_nonce
from pipeline_core.domain.task import Record
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.payments.chain import Chain, ChainDown
from pipeline_core.payments.facilitator import Facilitator
from pipeline_core.payments.sending import send_transfer
from pipeline_core.protocol.signing import Signer
from pipeline_core.store.subsidy import Subsidy
from pipeline_core.store.tasks import Records

_REFUND_VALID_SECONDS = 300
_SMALLEST_TRANSFER = 1000


@dataclass(frozen=True)
class Books:
    records: Records
    subsidy: Subsidy
    chain: Chain
    facilitator: Facilitator
    wallet: Signer

    def close(self, task_id: str) -> None:
        record = self.records.require(task_id)
        log_as(record)
        if record.account.outcome and not record.account.closed:
            try:
                self._close(record)
            except ChainDown as down:
                logger.warning("The RPC node is down", cause=str(down))

    def _close(self, record: Record) -> None:
        account = record.account
        # Each of these reads the chain only if the transfer's fate is still open.
        charge = None if account.charge.final else self.chain.charge_verdict(account.charge)
        verdicts = {p.nonce: self.chain.verdict(p) for p in account.payments if not p.final}

        def confirm(draft: Record) -> None:
            if charge:
                draft.account.charge.resolve(charge)
            for payment in draft.account.payments:
                if payment.nonce in verdicts:
                    payment.resolve(verdicts[payment.nonce])

        record = self.records.update(record, confirm)
        account = record.account
        if not all(transfer.final for transfer in (account.charge, *account.payments)):
            return
        self.subsidy.release(account)
        if account.refunded < account.refund_due:
            record = self._refund(record)
        if record.account.refunded >= account.refund_due:
            self._mark_closed(record)

    def _refund(self, record: Record) -> Record:
        """The nonce comes from the task, so the token accepts one refund however many we sign."""
        settlement: Settlement | None = None
        if record.account.refund:  # an earlier attempt may have landed
            settlement = self.chain.verdict(record.account.refund)
        if not isinstance(settlement, Paid):
            refund = self._new_refund(record)
            record = self.records.update(record, lambda r: r.account.authorize_refund(refund))
            settlement = send_transfer(refund, self.wallet, self.chain.network, self.facilitator)
        if not isinstance(paid := settlement, Paid):  # a refund is never given up on
            logger.warning("The refund has not landed", settlement=repr(settlement))
            return record
        return self.records.update(record, lambda r: r.account.settle_refund(paid))

    def _new_refund(self, record: Record) -> Transfer:
        account, now = record.account, int(time.time())
        # A facilitator may refuse dust, so after a failed try the fee tops the refund up.
        floor = _SMALLEST_TRANSFER if account.refund else 0
        return Transfer(
            payer=self.wallet.address,
            payee=account.charge.payer,
            amount=max(account.refund_due, floor),
            nonce=derive_nonce(record.task_id, "refund"),
            signed_at=now,
            valid_before=now + _REFUND_VALID_SECONDS,
        )

    def _mark_closed(self, record: Record) -> None:
        account = self.records.update(record, lambda r: r.account.close()).account
        revenue, cost, refunded = account.charge.moved, account.cost, account.refunded
        logger.info("Account closed", revenue=revenue, cost=cost, refunded=refunded)
        measure(Revenue=revenue, Cost=cost, Refunds=refunded)
