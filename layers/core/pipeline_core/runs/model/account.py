"""A task's page in the ledger: how far it has come, every transfer for it, and what is owed.

It outlives the task, so it holds nothing that a caller or an agent wrote.
"""

from typing import Literal

from pipeline_core.infra.stored import Stored
from pipeline_core.money.transfer import Settlement, Transfer
from pipeline_core.runs.model.availability import Pause
from pipeline_core.runs.model.call import INTERNAL_ERROR, Call

Outcome = Literal["completed", "partial", "failed"]
Debt = Literal["refund", "payout"]  # what we may owe once a task has ended


class Progress(Stored):
    """How far one step has come."""

    agent: str  # its first choice
    status: Literal["waiting", "running", "completed", "skipped", "failed"] = "waiting"
    items: int | None = None  # how many there turned out to be
    started_at: float | None = None
    ended_at: float | None = None
    failure: str | None = None  # a code
    cause: str | None = None  # the key of the result that explains the failure

    @property
    def ended(self) -> bool:
        return self.status not in ("waiting", "running")

    @property
    def duration_ms(self) -> int:
        if self.started_at is None or self.ended_at is None:
            return 0
        return max(0, round((self.ended_at - self.started_at) * 1000))


class Stop(Stored):
    """Why nothing new is signed for a task."""

    code: str
    step: int | None = None  # None until the task ends, and then too if its `output` is the cause
    at: float = 0


class Fees(Stored):
    """What a metered task keeps, besides what its agents collect."""

    task: int
    call: int

    def for_calls(self, calls: int) -> int:
        return self.task + self.call * calls


class Edition(Stored):
    """The version of a published workflow that a task was sold, and its author's share."""

    name: str
    version: int
    markup: int = 0
    author: str | None = None
    public: bool = False  # whether its buyers may see its steps


class Account(Stored):
    task_id: str
    network: str
    created_at: float
    shard: int = 0  # of the indexes and the counters that every task shares
    charge: Transfer
    budget: int  # the most that its calls may cost together
    subsidy_reserved: int = 0  # by how much the budget passed the price
    refund_fee: int | None = None  # None: it was sold without refunds
    fees: Fees | None = None  # None: it was sold at a list's price
    edition: Edition | None = None

    steps: list[Progress]
    calls: dict[str, Call] = {}  # by key
    pauses: dict[str, Pause] | None = None  # by agent
    begun: bool = False  # a function has picked up its first call
    stop: Stop | None = None
    outcome: Outcome | None = None
    ended_at: float | None = None
    resumed_by: str | None = None

    refund: Transfer | None = None
    payout: Transfer | None = None
    written_off: bool = False  # the operator has given up on those two
    void: bool = False  # the request was turned down after its claim, and bought nothing
    closed: bool = False  # every transfer is final and the subsidy is released
    webhook: Literal["delivered", "dead"] | None = None  # noted when the caller's data is erased

    @property
    def in_flight(self) -> list[Call]:
        return [call for call in self.calls.values() if call.status == "running"]

    def calls_of(self, step: int) -> list[Call]:
        calls = [call for call in self.calls.values() if call.step == step]
        return sorted(calls, key=lambda call: (call.item or 0, call.choice))

    def agent_of(self, step: int) -> str:
        """The last agent that a step tried. A fan-out may try several, and goes by its first."""
        calls = self.calls_of(step)
        return calls[-1].agent if calls and calls[-1].item is None else self.steps[step].agent

    def pause_of(self, agent: str) -> Pause:
        return (self.pauses or {}).get(agent) or Pause()

    def call_on(self, strand: str) -> Call | None:
        return next((call for call in self.in_flight if call.strand == strand), None)

    @property
    def private(self) -> bool:
        return self.edition is not None and not self.edition.public

    @property
    def output_bytes(self) -> int:
        return sum(call.output_size or 0 for call in self.calls.values())

    @property
    def payments(self) -> list[Transfer]:
        return [call.payment for call in self.calls.values() if call.payment]

    @property
    def unconfirmed(self) -> list[Transfer]:
        return [transfer for transfer in (self.charge, *self.payments) if not transfer.final]

    @property
    def cost(self) -> int:
        return sum(payment.moved for payment in self.payments)

    @property
    def refunded(self) -> int:
        return self.refund.moved if self.refund else 0

    @property
    def subsidy_spent(self) -> int:
        return max(0, self.cost - self.charge.moved)

    @property
    def fees_due(self) -> int:
        sent = sum(call.surely_sent for call in self.calls.values())
        return self.fees.for_calls(sent) if self.fees else 0

    @property
    def refund_due(self) -> int:
        """What goes back to the caller, given the payments known so far."""
        if self.charge.status == "unpaid":
            return 0
        untried = not self.begun and all(call.reused for call in self.calls.values())
        if self.void or (untried and self.stop and self.stop.code == INTERNAL_ERROR):
            return self.charge.amount  # money that landed with no task to show for it
        if self.fees:
            return max(0, self.charge.amount - self.cost - self.fees_due - self.payout_due)
        if self.refund_fee is None or self.outcome == "completed":
            return 0
        return max(0, self.charge.amount - self.cost - self.refund_fee)

    @property
    def payout_due(self) -> int:
        earned = self.outcome == "completed" and self.charge.moved and not self.void
        return self.edition.markup if self.edition and earned else 0

    def transfer_for(self, debt: Debt) -> Transfer | None:
        return self.refund if debt == "refund" else self.payout

    def outstanding(self, debt: Debt) -> int:
        due, sent = (
            self.refund_due if debt == "refund" else self.payout_due,
            self.transfer_for(debt),
        )
        return max(0, due - (sent.moved if sent else 0))

    @property
    def owed(self) -> int:
        """The most that the wallet may still pay out for this task."""
        if self.closed:
            return 0
        ceiling = sum(payment.amount for payment in self.payments) if self.outcome else self.budget
        return max(ceiling - self.cost, self.outstanding("refund")) + self.outstanding("payout")

    def is_known(self, debt: Debt) -> bool:
        """A refund depends on what every agent collects, and a payout on the charge alone."""
        return bool(self.outcome) and (
            not self.unconfirmed if debt == "refund" else self.charge.final
        )

    def is_cleared(self, debt: Debt) -> bool:
        sent = self.transfer_for(debt)
        if not self.is_known(debt) or (sent and not sent.final):
            return False
        return self.written_off or not self.outstanding(debt)

    @property
    def settled(self) -> bool:
        """Whether nothing more can move, or needs to."""
        return self.is_cleared("refund") and self.is_cleared("payout")

    def authorize_debt(self, debt: Debt, transfer: Transfer) -> None:
        if self.written_off or not self.is_known(debt):
            return
        if sent := self.transfer_for(debt):
            sent.cover(transfer)
        else:
            setattr(self, debt, transfer.model_copy())

    def end_debt(self, debt: Debt, settlement: Settlement) -> None:
        if sent := self.transfer_for(debt):
            sent.resolve(settlement)

    def write_off(self) -> None:
        """Sign for no more debts. The account closes once each signature is used or expires."""
        self.written_off = bool(self.outstanding("refund") or self.outstanding("payout"))

    def close(self) -> None:
        self.closed = self.closed or self.settled
