"""What a status says about money."""

from typing import Any

from pipeline_core.money.transfer import Transfer
from pipeline_core.protocol import answers
from pipeline_core.runs.model.account import Account, Debt
from pipeline_core.runs.model.call import Call


def receipt(account: Account) -> answers.Receipt:
    more: dict[str, Any] = {"fees": account.fees_due} if account.fees else {}
    if account.edition and account.edition.markup:
        more["payout"] = _debt(account, "payout")
    return answers.Receipt.model_construct(
        **_movement(account.charge),
        payer=account.charge.payer,
        network=account.network,
        refund=_debt(account, "refund"),
        **more,
    )


def _debt(account: Account, debt: Debt) -> answers.Movement | None:
    sent, outstanding = account.transfer_for(debt), account.outstanding(debt)
    if account.written_off and outstanding:
        return answers.Movement.model_construct(
            status="unpaid", amount=outstanding, transaction=None
        )
    if sent:
        return answers.Movement.model_construct(**_movement(sent))
    if account.outcome and outstanding and account.charge.status == "paid":
        # A refund's amount is settled once each call's authorization is used or has expired.
        amount = outstanding if debt == "payout" else None
        return answers.Movement.model_construct(status="pending", amount=amount, transaction=None)
    return None


def call_payment(call: Call) -> answers.StepPayment | None:
    if call.payment is None:
        return None
    return answers.StepPayment.model_construct(**_movement(call.payment), pay_to=call.payment.payee)


def _movement(transfer: Transfer) -> dict[str, Any]:
    return transfer.model_dump(include={"status", "amount", "transaction"})
