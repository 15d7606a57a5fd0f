"""What a status says about money."""

from typing import Any

from pipeline_core.domain.account import Account
from pipeline_core.domain.call import Call
from pipeline_core.domain.transfer import Transfer
from pipeline_core.protocol import answers


def receipt(account: Account) -> answers.Receipt:
    refund = None
    if account.written_off and not account.refunded:
        refund = answers.Movement.model_construct(
            status="unpaid", amount=account.refund_due, transaction=None
        )
    elif account.refund:
        refund = answers.Movement.model_construct(**_movement(account.refund))
    elif account.outcome and account.refund_due and account.charge.status == "paid":
        # The amount is settled once each call's authorization is used or has expired.
        refund = answers.Movement.model_construct(status="pending", amount=None, transaction=None)
    fees: dict[str, Any] = {"fees": account.fees_due} if account.fees else {}
    return answers.Receipt.model_construct(
        **_movement(account.charge),
        payer=account.charge.payer,
        network=account.network,
        **fees,
        refund=refund,
    )


def call_payment(call: Call) -> answers.StepPayment | None:
    if call.payment is None:
        return None
    return answers.StepPayment.model_construct(**_movement(call.payment), pay_to=call.payment.payee)


def _movement(transfer: Transfer) -> dict[str, Any]:
    return transfer.model_dump(include={"status", "amount", "transaction"})
