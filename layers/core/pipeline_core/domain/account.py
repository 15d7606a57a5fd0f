"""A task's page in the ledger: every transfer made for it, and what is still owed.

It outlives the task, so it holds nothing that a caller or an agent wrote.
"""

import hashlib
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

Outcome = Literal["completed", "partial", "failed"]


@dataclass(frozen=True)
class Paid:
    transaction: str
    amount: int


@dataclass(frozen=True)
class Refused:
    """The money has not moved, and this attempt can no longer move it."""

    reason: str


@dataclass(frozen=True)
class Unknown:
    """The money may have moved, or may yet. Only the chain can say."""

    cause: str = ""  # for the log


Settlement = Paid | Refused | Unknown


def derive_nonce(task_id: str, slot: int | Literal["refund"]) -> str:
    """The one nonce for a step or a refund. The token lets it settle once, however often signed."""
    return "0x" + hashlib.sha256(f"pipeline/{task_id}/{slot}".encode()).hexdigest()


class Transfer(BaseModel):
    """One EIP-3009 authorization and what became of it. Signatures are never stored."""

    payer: str
    payee: str
    amount: int
    nonce: str
    signed_at: int
    valid_before: int
    status: Literal["pending", "paid", "unpaid"] = "pending"
    transaction: str | None = None
    final: bool = False  # an agent's word makes a transfer paid, but not final

    @property
    def moved(self) -> int:
        return self.amount if self.status == "paid" else 0

    def resolve(self, settlement: Settlement, *, final: bool = True) -> None:
        if self.final:
            return
        match settlement:
            case Paid(transaction, amount):
                self.status, self.transaction, self.amount = "paid", transaction, amount
            case Refused():
                self.status, self.transaction = "unpaid", None
            case Unknown():
                return
        self.final = final

    def renew(self, amount: int, valid_before: int) -> None:
        """Cover one more signature of this nonce. The earlier ones stay good until they expire."""
        if self.status == "pending":
            self.amount = amount
        self.valid_before = max(self.valid_before, valid_before)


class StepEntry(BaseModel):
    agent: str
    budget: int  # the agent's maximum price when the task was accepted
    payment: Transfer | None = None
    duration_ms: int | None = None
    failure: str | None = None  # a code


class Account(BaseModel):
    task_id: str
    network: str
    created_at: float
    charge: Transfer
    steps: list[StepEntry]
    subsidy_reserved: int  # by how much the budget passed the price
    refund_fee: int | None  # None: this task was sold without refunds
    refund: Transfer | None = None
    outcome: Outcome | None = None
    ended_at: float | None = None
    webhook: Literal["owed", "delivered", "dead"] | None = None
    void: bool = False  # the request was turned down after its claim, and the claim is free again
    closed: bool = False  # every transfer is final and the subsidy is released

    @property
    def payments(self) -> list[Transfer]:
        return [step.payment for step in self.steps if step.payment]

    @property
    def budget(self) -> int:
        return sum(step.budget for step in self.steps)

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
    def refund_due(self) -> int:
        """What a failure returns, given the step payments known so far."""
        if self.refund_fee is None or self.outcome == "completed" or self.charge.status == "unpaid":
            return 0
        return max(0, self.charge.amount - self.cost - self.refund_fee)

    @property
    def owed(self) -> int:
        """The most that the wallet may still pay out for this task."""
        if self.closed:
            return 0
        ceiling = sum(payment.amount for payment in self.payments) if self.outcome else self.budget
        return max(0, ceiling - self.cost, self.refund_due - self.refunded)

    @property
    def has_open_work(self) -> bool:
        return not self.closed or self.webhook == "owed"

    def authorize_refund(self, refund: Transfer) -> None:
        if self.refund:
            self.refund.renew(refund.amount, refund.valid_before)
        else:
            self.refund = refund.model_copy()

    def settle_refund(self, paid: Paid) -> None:
        if self.refund:
            self.refund.resolve(paid)

    def close(self) -> None:
        self.closed = True
