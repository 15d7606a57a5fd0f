"""What a status says about money."""

from typing import Any

from pipeline_core.money.hold import Kind, Share
from pipeline_core.money.transfer import Transfer, derive_nonce
from pipeline_core.protocol import answers
from pipeline_core.runs.model.task import Task


def receipt(task: Task) -> answers.Receipt:
    hold = task.hold
    more: dict[str, Any] = {"fees": hold.fees_due + hold.drawn.fees} if hold.fees else {}
    if hold.markup:
        more["payout"] = released(task, "payout")
    if passed_on := {key: one.share for key, one in hold.rebates.items() if one.share}:
        more["passed_on"] = [share_of(task, f"rebate-{key}", s) for key, s in passed_on.items()]
    return answers.Receipt.model_construct(
        **_movement(hold.charge),
        payer=hold.payer,
        network=hold.network,
        refund=released(task, "refund"),
        **more,
    )


def released(task: Task, kind: Kind) -> answers.Movement | None:
    """The task's part of a transfer, which may carry other tasks' too."""
    hold = task.hold
    if (share := hold.shares.get(kind)) is None:
        if not (hold.ending and kind in hold.releases and hold.due(kind) and hold.charge.moved):
            return None
        # A refund's amount is settled once each call's authorization is used or has expired.
        amount = hold.due(kind) if kind == "payout" else None
        return answers.Movement.model_construct(status="pending", amount=amount, transaction=None)
    return share_of(task, kind, share)


def share_of(task: Task, name: str, share: Share) -> answers.Movement:
    amount, debt = share.amount, task.debts.get(share.debt)
    sent = debt.transfer if debt and debt.status != "unpaid" else None
    if debt and sent and sent.nonce == derive_nonce(task.id, name):  # it gets what was added
        amount += sent.amount - debt.amount
    return answers.Movement.model_construct(
        status=debt.status if debt else "pending",
        amount=amount,
        transaction=sent.transaction if sent else None,
    )


def call_payment(payment: Transfer | None) -> answers.StepPayment | None:
    if payment is None:
        return None
    return answers.StepPayment.model_construct(**_movement(payment), pay_to=payment.payee)


def _movement(transfer: Transfer) -> dict[str, Any]:
    return transfer.model_dump(include={"status", "amount", "transaction"})
