"""Tasks in DynamoDB: the account in the ledger table, and the plan in the tasks table.

The account is the only item that writers compete for. Each change stores it on condition that
nobody else has since it was read. The plan is written once.
"""

import random
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from pipeline_core.infra import items
from pipeline_core.infra.items import FORMAT, Conflict, Item, Items, sharded
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import log_only
from pipeline_core.infra.threads import side_by_side
from pipeline_core.language.plan import Plan
from pipeline_core.money.transfer import derive_nonce
from pipeline_core.runs.model.account import Account
from pipeline_core.runs.model.task import Delivery, Task
from pipeline_core.runs.store import format1

ACCOUNT_PREFIX = "task#"
_DERIVED = ("queue", "due_at", "owed", "ttl", "task_revision")
_LARGEST_PLAIN = 3500  # a smaller account stays readable in the AWS console
_LONGEST_PAUSE = 1
_VOID_SECONDS = 30 * 24 * 3600  # an account that moved no money is kept only for support


@dataclass(frozen=True)
class OpenAccount:
    task_id: str
    owed: int
    created_at: int


@part
class Tasks:
    items: Items
    tasks_table: str
    ledger_table: str
    shards: int

    def load(self, task_id: str) -> Task | None:
        key = ACCOUNT_PREFIX + task_id
        for _ in self.items.attempts():
            found = self.items.get({self.ledger_table: [key], self.tasks_table: [task_id]})
            if key not in found:
                return None
            if not format1.torn(found[key], found.get(task_id)):
                return _task(found[key], found.get(task_id))
        raise Conflict(f"task {task_id} keeps changing")

    def require(self, task_id: str) -> Task:
        if (task := self.load(task_id)) is None:
            raise LookupError(f"there is no task {task_id}")
        return task

    def refresh(self, task: Task) -> Task:
        """The task with its account as it is now, at the cost of that one item."""
        if task.item["format"] < FORMAT:
            return self.require(task.id)
        key = ACCOUNT_PREFIX + task.id
        item = self.items.get({self.ledger_table: [key]})[key]
        return Task(read_account(item), task.kept, task.delivery, item, task.results)

    def create(self, task: Task, alongside: Sequence[Mapping[str, Any]] = ()) -> Task:
        """Store a new task and the given puts, all or none. Raises `Conflict`."""
        plan = {"pk": task.id, "format": FORMAT, "document": task.plan.document()}
        self.items.write([*alongside, items.put(self.tasks_table, plan), self.revise(task)])
        return task

    def update(self, task: Task, change: Callable[[Task], object]) -> Task:
        """Apply `change` and store the result, starting over from a fresh copy after a race.

        A lost write costs twenty reads. So beside other calls, where a copy is seldom fresh, this
        reads first, and the losers of a race spread out over as many turns as there are calls.
        """
        clock, crowded = self.items.clock, len(task.account.in_flight) > 1
        for attempt in (attempts := self.items.attempts()):
            began = clock.now()
            task = self.refresh(task) if crowded or attempt > 1 else task
            draft = task.draft()
            change(draft)
            if draft.account == task.account and task.item["format"] == FORMAT:
                return task
            try:
                self.items.write([self.revise(draft)])
            except Conflict:
                turns = random.uniform(0, len(task.account.in_flight))
                attempts.retry_after = min((clock.now() - began) * turns, _LONGEST_PAUSE)
                continue
            return draft
        raise Conflict(f"task {task.id} keeps changing")

    def revise(self, draft: Task) -> dict[str, Any]:
        """Give a draft its next revision, and describe the write that stores its account."""
        before, account = draft.item, draft.account
        draft.item = {name: value for name, value in before.items() if name not in _DERIVED} | {
            "pk": ACCOUNT_PREFIX + account.task_id,
            "format": FORMAT,
            "revision": uuid.uuid4().hex,
            "document": _packed(account),
        }
        if not account.closed:
            draft.item["queue"] = sharded("open", account.shard)
            draft.item |= {"due_at": int(account.created_at), "owed": account.owed}
        elif account.void and not account.charge.moved:
            draft.item["ttl"] = int(account.created_at) + _VOID_SECONDS
        # Our own revision passes too: botocore repeats a write whose answer was lost.
        allowed = [item["revision"] for item in (draft.item, before) if item]
        return items.put(self.ledger_table, draft.item, revision=allowed)

    def open_accounts(self) -> list[OpenAccount]:
        shards = side_by_side(self.open_in, range(self.shards))
        return [account for accounts in shards for account in accounts]

    def open_in(self, shard: int) -> list[OpenAccount]:
        return [
            OpenAccount(
                item["pk"].removeprefix(ACCOUNT_PREFIX), item.get("owed", 0), item["due_at"]
            )
            for item in self.items.due(self.ledger_table, sharded("open", shard), before=2**40)
        ]

    def accounts(self, task_ids: Iterable[str]) -> list[Account]:
        found = self.items.get({self.ledger_table: [ACCOUNT_PREFIX + one for one in task_ids]})
        return [read_account(item) for item in found.values()]


def log_as(task: Task) -> Task:
    log_only(task_id=task.id, session_id=task.kept.session_id if task.kept else None)
    return task


def read_account(item: Item) -> Account:
    if item["format"] == 1:
        return format1.account(item)
    if isinstance(item["document"], str):
        return Account.model_validate_json(item["document"])
    document = from_json(zlib.decompress(item["document"]))
    for key, call in document["calls"].items():
        if "payment" in call:
            call["payment"].setdefault("nonce", derive_nonce(document["task_id"], key))
    return Account.model_validate(document)


def _packed(account: Account) -> str | bytes:
    """Every write, won or lost, spends a unit for each KB, and one key has 1,000 a second.

    So a large account is compressed, without the nonces that follow from its calls' keys.
    """
    if len(document := account.document()) <= _LARGEST_PLAIN:
        return document
    derived = {
        key: {"payment": {"nonce"}}
        for key, call in account.calls.items()
        if call.payment and call.payment.nonce == derive_nonce(account.task_id, key)
    }
    slim = account.model_dump_json(exclude_none=True, exclude={"calls": derived})
    return zlib.compress(slim.encode())


def _task(account_item: Item, plan_item: Item | None) -> Task:
    task = Task(read_account(account_item), None, item=account_item)
    if plan_item is None:
        return task
    if plan_item["format"] == 1:
        format1.add_plan(task, plan_item)
    else:
        task.kept = Plan.model_validate_json(plan_item["document"])
    task.delivery = Delivery(
        plan_item.get("webhook"),
        plan_item.get("webhook_attempts", 0),
        plan_item.get("webhook_reminders", 0),
        plan_item.get("webhook_at", int(task.account.ended_at or 0)),
        plan_item.get("webhook_next", 0),
    )
    return task
