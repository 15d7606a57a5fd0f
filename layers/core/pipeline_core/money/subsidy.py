"""The day's subsidy: one counter for each shard, that concurrent requests draw on.

Each open reservation is also an attribute of the counter's item. That makes reserving and
releasing safe to repeat, and keeps the item as small as the work in flight. It is never written in
a transaction, because transactions on one item cancel each other.
"""

from datetime import UTC, datetime

from pipeline_core.infra.items import Item, Items, sharded
from pipeline_core.infra.part import part
from pipeline_core.money.hold import Hold


@part
class Subsidy:
    items: Items
    ledger_table: str
    daily_cap: int  # of each shard

    def reserve(self, hold: Hold) -> bool:
        amount = hold.subsidy_reserved
        if not amount:
            return True
        reserved = amount <= self.daily_cap and self._update(
            hold,
            "SET #hold = :amount, #format = :format ADD #total :amount",
            "attribute_not_exists(#hold) AND (attribute_not_exists(#total) OR #total <= :room)",
            {":amount": amount, ":room": self.daily_cap - amount},
        )
        return reserved or self._has(hold)  # a repeated write fails against itself

    def release(self, hold: Hold) -> None:
        """Give back what the task did not spend of its reservation."""
        if hold.subsidy_reserved:
            self._update(
                hold,
                "REMOVE #hold SET #format = :format ADD #total :change",
                "attribute_exists(#hold)",
                {":change": hold.subsidy_spent - hold.subsidy_reserved},
            )

    def _has(self, hold: Hold) -> bool:
        day = self.items.get({self.ledger_table: [_day(hold)]}).get(_day(hold), {})
        return _attribute(hold) in day

    def _update(self, hold: Hold, update: str, condition: str, values: Item) -> bool:
        names = {"#hold": _attribute(hold), "#total": "total", "#format": "format"}
        return self.items.update(
            self.ledger_table, _day(hold), update, condition, names, {**values, ":format": 1}
        )


def _day(hold: Hold) -> str:
    day = datetime.fromtimestamp(hold.created_at, UTC)
    return sharded(f"subsidy#{day:%Y-%m-%d}", hold.shard)


def _attribute(hold: Hold) -> str:
    return f"hold#{hold.id}"
