"""Which of a task's debts the operator may give up on."""

from dataclasses import dataclass
from typing import get_args

from pipeline_core.protocol.networks import usdc
from pipeline_core.runs.model.account import Account, Debt


@dataclass(frozen=True)
class Stuck:
    kind: Debt
    amount: int
    payee: str


def stuck(account: Account) -> list[Stuck]:
    """Those that have been signed for, and have not landed."""
    return [
        Stuck(debt, account.outstanding(debt), sent.payee)
        for debt in get_args(Debt)
        if (sent := account.transfer_for(debt)) and not sent.final
    ]


def objection(account: Account) -> str | None:
    """A write-off ends both debts, so one that is stuck must not take the other with it untried."""
    if not stuck(account):
        return "No refund or payout has been tried and failed for this task."
    for debt in get_args(Debt):
        if not (account.transfer_for(debt) or account.is_cleared(debt)):
            return (
                f"This task may also owe a {debt}, which has not been tried and would be written "
                "off too. Try again in a few minutes."
            )
    return None


def describe(debts: list[Stuck]) -> str:
    return " and ".join(f"{usdc(one.amount)} USDC to {one.payee} (the {one.kind})" for one in debts)
