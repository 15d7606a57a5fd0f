"""Batches, and their own rules: the budget holds, and each row is bought and billed once."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from pipeline_core.batches.rows import row_id
from tests.crash import price
from tests.crash.simulated.audit import Audit
from tests.crash.simulated.stories import Story, step
from tests.harness.world import CALLER, WALLET


class BatchAudit(Audit):
    def __init__(self, cloud, story, caller):
        super().__init__(cloud, story, caller)
        self._rows = {}  # as the caller reads them, by batch
        cloud.cancel = lambda task_id: caller.cancel(self._batch_of(task_id))

    def read_statuses(self):
        super().read_statuses()
        for batch_id, end in self._ends.items():
            read = partial(self._world.rows, batch_id)
            self._rows[batch_id] = self._cloud.request("rows", read).json.get("rows", [])
            self._ends[batch_id] = end | {
                "final_output": [r["output"] for r in self._rows[batch_id]]
            }

    def _money(self):
        cloud, world, story = self._cloud, self._world, self._story
        charges, refunds = self._moves(payer=CALLER.address), self._moves(payee=CALLER.address)
        paid = [(call, moved.amount) for moved, call in cloud.moves if call]
        books = self._books()
        rows = [task for task in books.tasks if "source" in task]
        yield "a caller is never asked to pay again", set(self._caller.answers) <= {200, 202}
        yield "a request is charged at most once", len(charges) <= len(self._caller.asked)
        yield "a charge buys a batch", len(self._ends) == len(charges)
        yield "no charge is over the budget", all(one.amount <= story.budget for one in charges)
        yield "no call is paid twice", len(paid) == len(dict(paid))
        yield "a batch has one refund", len(refunds) <= len(charges)
        yield "no row runs without a charge", {row["source"] for row in rows} <= self._ends.keys()

        earned = story.markup * sum(row["outcome"] == "completed" for row in rows)
        payouts = sum(moved.amount for moved in self._moves(payee=story.author))
        yield "an author is paid once for each row that completes", payouts == earned
        served = [batch_id for batch_id in self._ends if batch_id not in cloud.given_up]
        amounts = price.may_keep(served, cloud.sent, dict(paid), cloud.interrupted)
        beyond_calls = earned + price.RUN_FEE * len(rows)
        yield "the caller pays a batch's price", world.spent - beyond_calls in amounts
        yield (
            "a status says what was spent",
            sum(e["spent"] for e in self._ends.values()) == world.spent,
        )
        for batch_id in served:
            end, costs = self._ends[batch_id], sum(row["cost"] for row in self._rows[batch_id])
            yield "the rows' costs add up", price.WORKFLOW_FEE + costs == end["spent"]
            taken = earned + sum(n for (task, _), n in paid if self._batch_of(task) == batch_id)
            yield "a batch never spends over its charge", taken <= end["payment"]["amount"]

        ours = WALLET.address.lower()
        gains = (m.amount if m.payee == ours else -m.amount for m, _ in cloud.moves)
        yield "the operator is never out of pocket", min(accumulate(gains, initial=0)) >= 0
        broken = books.breaches([moved for moved, _ in cloud.moves], ours, cloud.versions)
        yield from ((rule, False) for rule in broken)

    def _purchases(self):
        for batch_id, end in self._ends.items():
            shown = [row["status"] for row in self._rows[batch_id]]
            totals = {name: shown.count(name) for name in end["rows"]} | {"total": len(shown)}
            yield "the totals are the rows'", totals == end["rows"] and not totals["running"]
        for batch_id, begun in self._caller.begun_by_cancel.items():
            late = [
                task for task, _ in self._cloud.sent - begun if self._batch_of(task) == batch_id
            ]
            yield "no call begins after a cancel", not late
        tasks = {task["id"]: task for task in self._books().tasks}
        for index in range(len(self._story.rows)) if len(self._ends) == 2 else ():
            first, second = (row_id(batch_id, index) for batch_id in self._ends)
            calls = tasks[first]["calls"] if first in tasks else {}
            done = {(second, key) for key, call in calls.items() if call["status"] == "completed"}
            yield "a resume buys nothing that was finished", not done & self._cloud.sent

    def _batch_of(self, task_id):
        indexes, started = range(len(self._story.rows)), self._world.executions.started
        owners = (name for name in started if any(row_id(name, i) == task_id for i in indexes))
        return next(owners, task_id)


@dataclass(frozen=True)
class Batch(Story):
    rows: tuple[int, ...] = (1, 2, 3)
    budget: int = 1_000_000
    audit: type = BatchAudit

    def request(self, steps):
        rows = [{"n": n} for n in self.rows]
        return super().request(steps) | {"rows": rows, "budget": self.budget, "concurrency": 2}


def outputs(*numbers):
    return [None if n is None else {"n": n} for n in numbers]


N = "{{ payload.n }}"
_TWO_STEPS = [step("first", "slow", N), step("second", "echo", "{{ first.n }}")]
MIXED = Batch(
    "a batch with a row that fails and a row that is repeated",
    [step("only", "picky", N)],
    costs=3000 + 3 * 500 + 2 * 1250,
    output=outputs(1, None, 3, 1),
    ending="partial",
    rows=(1, 2, 3, 1),
)
BATCHES = [
    MIXED,
    Batch(
        "a batch whose budget ends, and stretches by what its rows leave",
        [step("only", "cheap", N)],
        costs=3000 + 2 * (500 + 1200),
        output=outputs(1, 2, None),
        ending="partial",
        budget=3000 + 1700 + 3000,
    ),
    Batch(
        "a batch of a published workflow, whose charge is settled unheard",
        [step("only", "echo", N)],
        costs=3000 + 2 * (500 + 1000 + 1500),
        output=outputs(1, 2),
        rows=(1, 2),
        markup=1500,
        settles_unheard=True,
    ),
    Batch(
        "a batch whose seller asks it to wait",
        [step("only", "busy", N)],
        costs=3000 + 3 * (500 + 2100),
        output=outputs(1, 2, 3),
    ),
    Batch(
        "a batch that is canceled and resumed",
        _TWO_STEPS,
        costs=2 * 3000 + 5 * 250 + 3 * (500 + 1500 + 1000),
        output=outputs(1, 2, 3),
        cancels_after=1,
        corrected=_TWO_STEPS,
    ),
]
# Too long to crash at each write.
LONG = Batch(
    "a batch with more rows than places, each with a fallback",
    [step("only", ["picky", "cheap"], N)],
    costs=3000 + 8 * 500 + 250 + 7 * 1250 + 1200,
    output=outputs(*range(8)),
    rows=tuple(range(8)),
)
