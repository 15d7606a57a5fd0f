"""Moving USDC out of the wallet, the way that a refund moves: by authorization, with no gas."""

import secrets
import time
from collections import Counter
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from distill_pipeline.operator.deployment import Deployment
from pipeline_core.infra.items import Conflict, Throttled
from pipeline_core.infra.retry import Backoff
from pipeline_core.money.chain.chain import ChainDown
from pipeline_core.money.sending import send_transfer
from pipeline_core.money.transfer import Refused, Settlement, Transfer, Unknown

_VALID_SECONDS = 60
_POLL = Backoff(first=1, longest=1)


def spare(deployment: Deployment) -> int:
    """The balance, less what each open task may take.

    While the balance is read, a task may pay an agent, and another may be sold. So debts are read
    on both sides of it, and each task's larger one counts.
    """
    ledger, network = deployment.parts.ledger, deployment.settings.network_id
    owed = Counter(ledger.owed(network))
    balance = deployment.chain.balance(deployment.wallet)
    owed |= Counter(ledger.owed(network))
    return max(0, balance - owed.total())


def withdraw(deployment: Deployment, to: str, amount: int) -> Settlement:
    wallet, now = deployment.parts.wallet, int(time.time())
    transfer = Transfer(
        network=deployment.settings.network_id,
        payer=wallet.address,
        payee=to,
        amount=amount,
        nonce="0x" + secrets.token_hex(32),
        signed_at=now,
        valid_before=now + _VALID_SECONDS,
    )
    deployment.parts.ledger.record_withdrawal(transfer)
    settlement = send_transfer(transfer, wallet, deployment.facilitator)
    if isinstance(settlement, Refused):  # only the facilitator's word; `pipeline ledger` follows it
        transfer.hear(settlement)
    else:
        for _ in _POLL.attempts(deployment.parts.clock, transfer.valid_before + 30):
            if not isinstance(settlement, Unknown):
                break
            with suppress(ChainDown):
                settlement = deployment.chain.verdict(transfer)
        transfer.resolve(settlement)
    # A failure here would invite a second withdrawal, and `pipeline ledger` mends the entry.
    with suppress(BotoCoreError, ClientError, Conflict, Throttled):
        deployment.parts.ledger.record_withdrawal(transfer)
    return settlement
