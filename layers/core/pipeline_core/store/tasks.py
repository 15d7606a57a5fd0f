"""Records in DynamoDB: the account in the ledger table, and the task in the tasks table.

Each is one JSON document in an item. Every change writes the account, on condition that nobody else
has since it was read, and writes the task in the same transaction if that changed too.
"""

import copy
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline_core.domain.account import Account
from pipeline_core.domain.plan import Task
from pipeline_core.domain.task import Record
from pipeline_core.infra import aws
from pipeline_core.store import items
from pipeline_core.store.items import Conflict, Item

ACCOUNT_PREFIX = "task#"
_ATTEMPTS = 8
_VOID_SECONDS = 30 * 24 * 3600  # an account that moved no money is kept only for support


@dataclass(frozen=True)
class OpenWork:
    task_id: str
    owed: int


@dataclass(frozen=True)
class Records:
    tasks_table: str
    ledger_table: str

    def load(self, task_id: str) -> Record | None:
        account_key = ACCOUNT_PREFIX + task_id
        for attempt in range(_ATTEMPTS):
            found = items.get({self.ledger_table: [account_key], self.tasks_table: [task_id]})
            if (account := found.get(account_key)) is None:
                return None
            task = found.get(task_id)
            # The two reads are not one snapshot, and can fall either side of a write.
            if task is None or task["revision"] == account["task_revision"]:
                return Record(
                    Account.model_validate_json(account["document"]),
                    Task.model_validate_json(task["document"]) if task else None,
                    account["revision"],
                    account["task_revision"],
                )
            items.back_off(attempt)
        raise Conflict(f"task {task_id} keeps changing")

    def require(self, task_id: str) -> Record:
        if (record := self.load(task_id)) is None:
            raise LookupError(f"there is no task {task_id}")
        return record

    def create(self, record: Record, alongside: Sequence[Mapping[str, Any]]) -> Record:
        """Store a new record and the given puts, all or none. Raises `Conflict`."""
        return self._save(record, None, alongside)

    def update(self, record: Record, change: Callable[[Record], object]) -> Record:
        """Apply `change` and store the result, starting over from a fresh copy after a race."""
        for attempt in range(_ATTEMPTS):
            draft = copy.deepcopy(record)
            change(draft)
            if draft == record:
                return record
            try:
                return self._save(draft, record)
            except Conflict:
                items.back_off(attempt)
                record = self.require(record.task_id)
        raise Conflict(f"task {record.task_id} keeps changing")

    def open_work(self, *, created_before: float = float(2**40)) -> Iterator[OpenWork]:
        for item in items.due(self.ledger_table, "open", created_before):
            yield OpenWork(item["pk"].removeprefix(ACCOUNT_PREFIX), item["owed"])

    def erasable(self, now: float) -> Iterator[str]:
        return (item["pk"] for item in items.due(self.tasks_table, "erase", now))

    def erase(self, task_id: str) -> None:
        aws.dynamodb().delete_item(TableName=self.tasks_table, Key={"pk": {"S": task_id}})

    def _save(
        self, record: Record, before: Record | None, alongside: Sequence[Mapping[str, Any]] = ()
    ) -> Record:
        puts = list(alongside)
        record.revision = uuid.uuid4().hex
        if record.task and (
            before is None or (record.task, record.erase_at) != (before.task, before.erase_at)
        ):
            record.task_revision = record.revision
            puts.append(items.put(self.tasks_table, _task_item(record)))
        # Our own revision passes too: botocore repeats a write whose answer was lost.
        allowed = [record.revision, *([before.revision] if before else [])]
        puts.append(items.put(self.ledger_table, _account_item(record), revision=allowed))
        items.write(puts)
        return record


def _account_item(record: Record) -> Item:
    account = record.account
    item: Item = {
        "pk": ACCOUNT_PREFIX + account.task_id,
        "revision": record.revision,
        "task_revision": record.task_revision,
        "document": account.model_dump_json(),
    }
    if account.has_open_work:
        item |= {"queue": "open", "due_at": int(account.created_at), "owed": account.owed}
    if account.void:
        item["ttl"] = int(account.created_at) + _VOID_SECONDS
    return item


def _task_item(record: Record) -> Item:
    item: Item = {
        "pk": record.task_id,
        "revision": record.task_revision,
        "document": record.live.model_dump_json(),
    }
    if record.erase_at is not None:  # the sweep erases on time; the TTL is its backstop
        item |= {"queue": "erase", "due_at": int(record.erase_at) + 1}
        item["ttl"] = item["due_at"]
    return item
