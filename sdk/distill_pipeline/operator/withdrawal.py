"""Moving USDC out of the wallet, the way that a refund moves: by authorization, with no gas."""

import secrets
import time
from collections import Counter
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from distill_pipeline.operator.deployment import Deployment
from distill_pipeline.operator.ledger import record_withdrawal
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
    tasks = deployment.parts.tasks
    owed = Counter({account.task_id: account.owed for account in tasks.open_accounts()})
    balance = deployment.chain.balance(deployment.wallet)
    owed |= Counter({account.task_id: account.owed for account in tasks.open_accounts()})
    return max(0, balance - owed.total())


def withdraw(deployment: Deployment, to: str, amount: int) -> Settlement:
    wallet, now = deployment.parts.wallet, int(time.time())
    transfer = Transfer(
        payer=wallet.address,
        payee=to,
        amount=amount,
        nonce="0x" + secrets.token_hex(32),
        signed_at=now,
        valid_before=now + _VALID_SECONDS,
    )
    record_withdrawal(deployment.parts.tasks, transfer)
    settlement = send_transfer(
        transfer, wallet, deployment.settings.network, deployment.facilitator
    )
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
        record_withdrawal(deployment.parts.tasks, transfer)
    return settlement
