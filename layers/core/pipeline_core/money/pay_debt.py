"""Paying a debt through the facilitator. Any part may be repeated or cut short."""

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger
from pipeline_core.money.chain.chain import Chain, ChainDown
from pipeline_core.money.debt import SMALLEST_TRANSFER, VALID_SECONDS, Debt, is_open
from pipeline_core.money.facilitator import Facilitator, may_be_too_small
from pipeline_core.money.ledger import Ledger
from pipeline_core.money.sending import send_transfer
from pipeline_core.money.transfer import Paid, Refused, Settlement, Transfer, Unknown
from pipeline_core.protocol.signing import Signer


@part
class PayDebt:
    ledger: Ledger
    chain: Chain
    facilitator: Facilitator
    wallet: Signer
    clock: Clock

    def __call__(self, key: str) -> None:
        """One that the sweep has found to be due."""
        debt, now = self.ledger.debts([key])[key], self.clock.now()
        if debt.due_at is None or now < int(debt.due_at):
            return
        if is_open(key):
            for sealed in self.ledger.update(key, self._seal)[1:]:
                self.send(sealed)
        elif isinstance(verdict := self._verdict(debt), Paid) or debt.written_off:
            self._end(debt, verdict)
        elif debt.transfer:
            self._sign_and_send(debt, debt.transfer.amount)

    def send(self, debt: Debt, transfer: Transfer | None = None) -> None:
        """The ledger has its transfer already."""
        if (transfer := transfer or debt.transfer) is None:
            return
        outcome = send_transfer(transfer, self.wallet, self.facilitator)
        # The fees make up the difference, but never the operator's own money.
        raised = min(SMALLEST_TRANSFER, debt.amount + debt.spare)
        if isinstance(outcome, Paid):
            self._end(debt, outcome)
        elif may_be_too_small(transfer.amount, outcome) and transfer.amount < raised:
            logger.info("A debt is under the facilitator's minimum", settlement=repr(outcome))
            self._sign_and_send(debt, raised)
        else:
            logger.warning("A debt has not landed", debt=debt.key, settlement=repr(outcome))

    def _seal(self, debt: Debt) -> Debt | None:
        now = self.clock.now() + 1  # the index has whole seconds
        return debt.seal(self.wallet.address, now) if self.ledger.may_seal(debt, now) else None

    def _sign_and_send(self, debt: Debt, amount: int) -> None:
        signed: list[Transfer] = []

        def sign(fresh: Debt) -> None:
            signed.clear()
            if fresh.due_at is not None and not fresh.written_off:
                signed.append(fresh.sign(self.wallet.address, amount, self.clock.now()))

        [debt] = self.ledger.update(debt.key, sign)
        for transfer in signed:
            self.send(debt, transfer)

    def _verdict(self, debt: Debt) -> Settlement:
        if debt.transfer is None:
            return Refused("never signed")
        if debt.written_off and debt.network != self.chain.network.id:
            return Refused("written off")  # no node of ours will ever say
        try:
            return self.chain.verdict(debt.transfer)
        except ChainDown as down:
            logger.warning("The RPC node is down", cause=str(down))
            return Unknown()

    def _end(self, debt: Debt, verdict: Settlement) -> None:
        def end(fresh: Debt) -> None:
            if fresh.due_at is None:
                return
            if isinstance(verdict, Unknown):
                fresh.due_at = self.clock.now() + VALID_SECONDS
                return
            if fresh.transfer:
                fresh.transfer.resolve(verdict)
            fresh.due_at = None

        self.ledger.update(debt.key, end)
