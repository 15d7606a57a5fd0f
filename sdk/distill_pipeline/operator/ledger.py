"""The ledger as accounts and as movements, and its export."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, TextIO

from pipeline_core.infra import aws, items
from pipeline_core.money.chain.chain import Chain
from pipeline_core.money.transfer import Transfer
from pipeline_core.protocol.answers import timestamp
from pipeline_core.runs.model.account import Account
from pipeline_core.runs.store.tasks import ACCOUNT_PREFIX, Tasks, read_account

_WITHDRAWAL_PREFIX = "withdrawal#"

Kind = Literal["charge", "step", "refund", "payout", "withdrawal"]


@dataclass(frozen=True)
class Movement:
    kind: Kind
    transfer: Transfer
    task_id: str = ""
    agent: str = ""
    workflow: str = ""  # a published one's name


@dataclass(frozen=True)
class Ledger:
    """Each list is oldest first."""

    accounts: list[Account]
    movements: list[Movement]


def movements_of(account: Account) -> Iterator[Movement]:
    workflow = account.edition.name if account.edition else ""
    movement = partial(Movement, task_id=account.task_id, workflow=workflow)
    yield movement("charge", account.charge)
    for call in account.calls.values():
        if call.payment:
            yield movement("step", call.payment, agent=call.agent)
    if account.refund:
        yield movement("refund", account.refund)
    if account.payout:
        yield movement("payout", account.payout)


def read_ledger(table: str, since: float = 0) -> Ledger:
    """This scans, which is why it is a command and not part of the service."""
    accounts: list[Account] = []
    movements: list[Movement] = []
    for page in aws.dynamodb().get_paginator("scan").paginate(TableName=table, ConsistentRead=True):
        for item in map(items.decode, page["Items"]):
            if item["pk"].startswith(ACCOUNT_PREFIX):
                account = read_account(item)
                if account.created_at >= since and (account.charge.moved or not account.void):
                    accounts.append(account)
                    movements += movements_of(account)
            elif item["pk"].startswith(_WITHDRAWAL_PREFIX):
                transfer = Transfer.model_validate_json(item["document"])
                if transfer.signed_at >= int(since):  # it is in whole seconds
                    movements.append(Movement("withdrawal", transfer))
    return Ledger(
        sorted(accounts, key=lambda account: account.created_at),
        sorted(movements, key=lambda movement: movement.transfer.signed_at),
    )


def record_withdrawal(tasks: Tasks, transfer: Transfer) -> None:
    item = {"pk": _WITHDRAWAL_PREFIX + transfer.nonce, "document": transfer.model_dump_json()}
    tasks.items.write([items.put(tasks.ledger_table, item)])


def finish_withdrawals(movements: Iterable[Movement], tasks: Tasks, chain: Chain) -> None:
    """The service follows a task's transfers. A withdrawal that was interrupted has only this."""
    for transfer in (
        m.transfer for m in movements if m.kind == "withdrawal" and not m.transfer.final
    ):
        transfer.resolve(chain.verdict(transfer))
        if transfer.final:
            record_withdrawal(tasks, transfer)


def total(movements: Iterable[Movement], kind: Kind) -> int:
    return sum(movement.transfer.moved for movement in movements if movement.kind == kind)


def write_csv(movements: Iterable[Movement], out: TextIO) -> None:
    fields = ("payer", "payee", "amount", "status", "transaction", "nonce")
    writer = csv.writer(out)
    writer.writerow(["time", "task_id", "kind", "agent", *fields, "workflow"])
    for movement in movements:
        transfer = movement.transfer
        what = timestamp(transfer.signed_at), movement.task_id, movement.kind, movement.agent
        writer.writerow([*what, *(getattr(transfer, field) for field in fields), movement.workflow])
