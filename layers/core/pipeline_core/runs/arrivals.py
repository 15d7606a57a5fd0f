"""Finding USDC that has reached us with no cause of ours, and passing on what is a seller's refund.

A seller that is itself a Pipeline refunds under a nonce that follows from its task's id. A call
notes that nonce when it is answered, so the refund can be tied to it.
"""

import re
from contextlib import suppress

from pipeline_core.infra.items import FORMAT, Conflict, Item, put
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger
from pipeline_core.money import journal
from pipeline_core.money.chain.chain import Chain
from pipeline_core.money.chain.usdc import Moved
from pipeline_core.money.ledger import Ledger, claim_key, entry_key
from pipeline_core.money.transfer import Transfer, derive_nonce
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.store.tasks import Tasks

_TASK_ID = re.compile(rb'\{\s*"task_id"\s*:\s*"([0-9a-f-]{36})"')
_EXPECTED_SECONDS = 30 * 24 * 3600
_FIRST_LOOK_SECONDS = 600
_READING_SECONDS = 10


def expect_refund(ledger: Ledger, task_id: str, key: str, answer: bytes) -> None:
    if named := _TASK_ID.match(answer):
        item: Item = {"pk": f"expected#{derive_nonce(named[1].decode(), 'refund')}"}
        item |= {"format": FORMAT, "task_id": task_id, "call": key}
        item["ttl"] = int(ledger.items.clock.now()) + _EXPECTED_SECONDS
        ledger.items.write([put(ledger.table, item)])


@part
class FindArrivals:
    tasks: Tasks
    chain: Chain

    def __call__(self, ours: list[str]) -> None:
        """Each block is read twice, as a node can name its newest block before it has the logs."""
        ledger, network = self.tasks.ledger, self.chain.network
        key = f"arrivals#{network.id}"
        cursor = ledger.items.get({ledger.table: [key]}).get(key, {})
        since = int(ledger.items.clock.now()) - _FIRST_LOOK_SECONDS
        arrived, blocks = self.chain.arrivals(ours, cursor.get("first"), since, _READING_SECONDS)
        keys = {
            moved: (
                claim_key(network, moved.payer, moved.nonce),
                entry_key("arrival", f"{moved.transaction}#{moved.index}"),
                f"expected#{moved.nonce}",
            )
            for moved in arrived
            if moved.amount  # anyone can log a transfer of nothing
        }
        found = ledger.items.get(
            {ledger.table: list({k for three in keys.values() for k in three})}
        )
        for moved, (claim, entry, expected) in keys.items():
            if claim not in found and entry not in found:
                self._record(moved, found.get(expected))
        first = min(cursor.get("unread", blocks.start), blocks.stop)
        cursor = {"pk": key, "format": FORMAT, "first": first, "unread": blocks.stop}
        ledger.items.write([put(ledger.table, cursor)])

    def _record(self, moved: Moved, expected: Item | None) -> None:
        ledger, now = self.tasks.ledger, int(self.tasks.items.clock.now())
        cause = f"{moved.transaction}#{moved.index}"
        fields = {name: value for name, value in vars(moved).items() if name != "index"}
        fields |= {"network": self.chain.network.id, "signed_at": now, "valid_before": now}
        transfer = Transfer.model_validate(fields | {"status": "paid", "final": True})
        logger.info("USDC arrived", amount=moved.amount, transaction=moved.transaction)

        def pass_on(draft: Task) -> None:
            draft.unstored = draft.unstored + ledger.rebate(draft.hold, call, cause, transfer)

        if expected and (task := self.tasks.load(expected["task_id"])):
            call = expected["call"]
            if (rebate := self.tasks.update(task, pass_on).hold.rebates.get(call)) and (
                rebate.transfer.id == transfer.id
            ):
                return
        with suppress(Conflict):  # another sweep has
            ledger.items.write([ledger.entry(journal.of_arrival(cause, transfer))])
