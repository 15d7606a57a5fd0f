"""One movement of USDC, and the three things that can be known about it."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from pipeline_core.infra.stored import Stored


@dataclass(frozen=True)
class Paid:
    transaction: str
    amount: int


@dataclass(frozen=True)
class Refused:
    """The money has not moved. From the chain that is final; from anyone else, only their word."""

    reason: str
    detail: str = ""
    ours: bool = False  # the cause lies with this deployment or its facilitator, not the payment


@dataclass(frozen=True)
class Unknown:
    """The money may have moved, or may yet. Only the chain can say."""

    cause: str = ""  # for the log


Settlement = Paid | Refused | Unknown


def derive_nonce(task_id: str, key: str) -> str:
    """The one nonce for a call or a refund. The token lets it settle once, however often signed."""
    return "0x" + hashlib.sha256(f"pipeline/{task_id}/{key}".encode()).hexdigest()


class Transfer(Stored):
    """One EIP-3009 authorization and what became of it. Signatures are never stored."""

    network: str
    payer: str
    payee: str
    amount: int  # until it is final, the most that any signature of this nonce can take
    nonce: str
    signed_at: int
    valid_before: int
    status: Literal["pending", "paid", "unpaid"] = "pending"
    transaction: str | None = None
    final: bool = False

    @property
    def id(self) -> tuple[str, str]:
        """A caller chooses their own nonce, so the nonce alone is not enough."""
        return self.payer.lower(), self.nonce

    @property
    def moved(self) -> int:
        return self.amount if self.status == "paid" else 0

    def resolve(self, settlement: Settlement) -> None:
        """Take the last word, which nothing changes afterwards."""
        if not self.final and not isinstance(settlement, Unknown):
            self.hear(settlement)
            self.final = True
            if isinstance(settlement, Paid):
                self.amount = settlement.amount

    def hear(self, settlement: Settlement) -> None:
        """Show someone's word, until the chain confirms or corrects it."""
        match None if self.final else settlement:
            case Paid(transaction):
                self.status, self.transaction = "paid", transaction
            case Refused():
                self.status, self.transaction = "unpaid", None

    def cover(self, other: "Transfer") -> None:
        """Cover one more signature of this nonce. The earlier ones stay good until they expire."""
        if not self.final:
            self.amount = max(self.amount, other.amount)
            self.valid_before = max(self.valid_before, other.valid_before)
