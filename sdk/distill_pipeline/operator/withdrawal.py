"""Moving USDC out of the wallet, the way that a refund moves: by authorization, with no gas."""

import secrets
import time
from contextlib import suppress

from distill_pipeline.operator.deployment import Deployment
from distill_pipeline.operator.ledger import record_withdrawal
from pipeline_core.domain.account import Settlement, Transfer, Unknown
from pipeline_core.payments.chain import ChainDown
from pipeline_core.payments.sending import send_transfer
from pipeline_core.payments.wallet import open_wallet

_VALID_SECONDS = 60


def withdraw(deployment: Deployment, to: str, amount: int) -> Settlement:
    wallet, now = open_wallet(deployment.settings), int(time.time())
    transfer = Transfer(
        payer=wallet.address,
        payee=to,
        amount=amount,
        nonce="0x" + secrets.token_hex(32),
        signed_at=now,
        valid_before=now + _VALID_SECONDS,
    )
    record_withdrawal(deployment.settings.ledger_table, transfer)
    settlement = send_transfer(
        transfer, wallet, deployment.settings.network, deployment.facilitator
    )
    while isinstance(settlement, Unknown) and time.time() < transfer.valid_before + 30:
        time.sleep(1)
        with suppress(ChainDown):
            settlement = deployment.chain.verdict(transfer)
    transfer.resolve(settlement)
    record_withdrawal(deployment.settings.ledger_table, transfer)
    return settlement
