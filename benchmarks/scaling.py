"""How time and peak memory grow with steps, with rows, and with the size of the tables."""

import time
import uuid
from typing import Any

from benchmarks.cold_start import built
from benchmarks.figures import alternate, ratio, show, spread, timed
from distill_pipeline.sandbox import Sandbox, open_sandbox
from distill_pipeline.sandbox.market import sample_rows
from tests.crash.books import open_work
from tests.harness.caller import TRACE, Caller, eventually
from tests.harness.fresh import Fresh

ROUNDS = 7
OLD_TASKS = 10_000
_ROOMY = {"MaxTaskCost": "80000"}


def run() -> None:
    with open_sandbox(_ROOMY) as sandbox, built(sandbox) as fresh:
        steps = {f"{count} steps": {**TRACE, "pipeline": ["trace"] * count} for count in (2, 8)}
        _compare({name: (fresh, body) for name, body in steps.items()})
        rows = {
            f"{count:,} rows": (
                fresh,
                {"pipeline": ["refine"], "payload": {"data": sample_rows(count)}},
            )
            for count in (1000, 10_000)
        }
        _compare(rows)
    with open_sandbox() as empty, open_sandbox() as full, built(empty) as one, built(full) as other:
        _fill(full)
        for sandbox in (empty, full):  # its first run gives sales their running total
            sandbox.emulator.client("lambda").invoke(
                FunctionName=sandbox.stack.resource("SweepFunction")
            )
        crowded = f"{OLD_TASKS:,} more tasks, half of them open"
        _compare({"Empty tables": (one, TRACE), crowded: (other, TRACE)}, of="invoke")


def _compare(cases: dict[str, tuple[Fresh, Any]], of: str = "step") -> None:
    callers = {name: Caller(fresh.sandbox, funds=10**9) for name, (fresh, _) in cases.items()}

    def end_to_end(name: str) -> float:
        caller, body = callers[name], cases[name][1]
        payment = caller.sign()

        def buy() -> None:
            status = caller.post(body, payment, {"Prefer": "wait=20"}).json()
            status = status if "steps" in status else caller.wait(status["task_id"])
            assert status["status"] == "completed"

        time.sleep(0.4)
        return timed(buy)

    def peak_memory(name: str) -> float:
        fresh, body = cases[name]
        if of == "invoke":  # it may read the ledger's index, and a step does not
            return fresh.invoke(body, callers[name].sign()).peak_mb
        task_id = fresh.paid_task(callers[name], body)
        return max(fresh.step(task_id, index).peak_mb for index in range(len(body["pipeline"])))

    warm = {name: lambda name=name: end_to_end(name) for name in cases}
    alternate(3, warm)
    times = alternate(ROUNDS, warm)
    memory = alternate(3, {name: lambda name=name: peak_memory(name) for name in cases})
    base = next(iter(cases))
    for name in cases:
        show(
            name,
            f"{spread(times[name], 'ms')} {ratio(times[name], times[base])}",
            f"{spread(memory[name], 'MB')} {ratio(memory[name], memory[base])}",
        )


def _fill(sandbox: Sandbox) -> None:
    """Copy one finished task's ledger items under new ids."""
    Caller(sandbox).run(TRACE)
    dynamodb, table = sandbox.emulator.client("dynamodb"), sandbox.stack.resource("LedgerTable")
    eventually(lambda: not open_work(dynamodb.scan(TableName=table, IndexName="due")["Items"]))
    items = dynamodb.scan(TableName=table)["Items"]
    items = [item for item in items if "#" in item["pk"]["S"]]
    still_open = {"queue": {"S": "open"}, "due_at": {"N": str(2**32)}, "owed": {"N": "1000"}}
    for batch in range(OLD_TASKS // 10):
        if batch == OLD_TASKS // 20:
            items = [item | still_open if "task#" in item["pk"]["S"] else item for item in items]
        copies = [
            {"PutRequest": {"Item": {**item, "pk": {"S": item["pk"]["S"] + uuid.uuid4().hex}}}}
            for item in items * 10
        ]
        for start in range(0, len(copies), 25):
            dynamodb.batch_write_item(RequestItems={table: copies[start : start + 25]})
