"""The day's subsidy: one counter for each shard, that concurrent requests draw on.

Each open reservation is also an attribute of the counter's item. That makes reserving and
releasing safe to repeat, and keeps the item as small as the work in flight. It is never written in
a transaction, because transactions on one item cancel each other.
"""

from datetime import UTC, datetime

from pipeline_core.infra.items import Item, Items, sharded
from pipeline_core.infra.part import part
from pipeline_core.runs.model.account import Account


@part
class Subsidy:
    items: Items
    ledger_table: str
    daily_cap: int  # of each shard

    def reserve(self, account: Account) -> bool:
        amount = account.subsidy_reserved
        if not amount:
            return True
        reserved = amount <= self.daily_cap and self._update(
            account,
            "SET #hold = :amount, #format = :format ADD #total :amount",
            "attribute_not_exists(#hold) AND (attribute_not_exists(#total) OR #total <= :room)",
            {":amount": amount, ":room": self.daily_cap - amount},
        )
        return reserved or self._holds(account)  # a repeated write fails against itself

    def release(self, account: Account) -> None:
        """Give back what the task did not spend of its reservation."""
        if account.subsidy_reserved:
            self._update(
                account,
                "REMOVE #hold SET #format = :format ADD #total :change",
                "attribute_exists(#hold)",
                {":change": account.subsidy_spent - account.subsidy_reserved},
            )

    def _holds(self, account: Account) -> bool:
        day = self.items.get({self.ledger_table: [_day(account)]}).get(_day(account), {})
        return _hold(account) in day

    def _update(self, account: Account, update: str, condition: str, values: Item) -> bool:
        names = {"#hold": _hold(account), "#total": "total", "#format": "format"}
        return self.items.update(
            self.ledger_table, _day(account), update, condition, names, {**values, ":format": 1}
        )


def _day(account: Account) -> str:
    day = datetime.fromtimestamp(account.created_at, UTC)
    return sharded(f"subsidy#{day:%Y-%m-%d}", account.shard)


def _hold(account: Account) -> str:
    return f"hold#{account.task_id}"
