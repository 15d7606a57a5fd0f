"""What one call takes in a task of 100 calls, against one in a task of 10."""

import re
import time
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.cost import PRICES, counted
from benchmarks.figures import alternate, ratio, show, spread, timed
from distill_pipeline.sandbox import Sandbox, open_sandbox
from tests.harness.caller import Caller
from tests.harness.fresh import stop_the_sweep
from tests.harness.rig import open_rig_watching_aws, workers_of

FEW, MANY, ROUNDS = 10, 100, 3
_PATIENT = {"feed-a": {"timeout_seconds": 60}}


def run() -> None:
    with open_sandbox(agents=_PATIENT) as sandbox:
        caller, peaks = Caller(sandbox, funds=10**9), {}
        for calls in (FEW, FEW, MANY):  # a worker's peak never falls, so the small case is first
            _buy(caller, calls)
            peaks[calls] = peak_mb(sandbox)
        cases = {str(n): partial(timed, partial(_buy, caller, n)) for n in (FEW, MANY)}
        times = {int(n): [t / int(n) for t in all_] for n, all_ in alternate(ROUNDS, cases).items()}
    used = _count()
    units = {n: sum(v for k, v in used[n].items() if "DynamoDB" in k) / n for n in used}
    for calls in (FEW, MANY):
        show(
            f"Each of {calls} calls",
            f"{spread(times[calls], 'ms')} {ratio(times[calls], times[FEW])}",
            f"{units[calls]:.0f} DynamoDB units {units[calls] / units[FEW]:.2f}x",
            f"{peaks[calls]:.0f} MB {peaks[calls] / peaks[FEW]:.2f}x",
        )
    further = {name: (used[MANY][name] - used[FEW][name]) / (MANY - FEW) for name in PRICES}
    for name in filter(further.get, PRICES):
        show(f"A further call: {further[name]:.2f} {name}", f"${further[name] * PRICES[name]:.7f}")
    show("In all", f"${sum(further[name] * PRICES[name] for name in PRICES):.6f}")


def _buy(caller: Caller, calls: int) -> str:
    step = {"agent": "feed-a", "for_each": "{{ payload.symbols }}", "max_items": calls}
    steps = [step | {"input": {"symbol": "{{ item }}"}}]
    status = caller.run({"workflow": {"steps": steps}, "payload": {"symbols": ["ETH"] * calls}})
    assert status["status"] == "completed"
    return str(status["task_id"])


def peak_mb(sandbox: Sandbox) -> float:
    """Of the emulator's workers that run steps."""
    workers = [Path(f"/proc/{pid}") for pid in workers_of(sandbox)]
    steps = (one for one in workers if "StepFunction" in (one / "cmdline").read_text())
    peaks = (re.findall(r"VmHWM:\s+(\d+)", (one / "status").read_text())[0] for one in steps)
    return max(map(int, peaks)) / 1024


def _count() -> dict[int, Counter[str]]:
    used = {}
    with open_rig_watching_aws(agents=_PATIENT) as rig:
        stop_the_sweep(rig.sandbox)
        caller = rig.caller(10**9)
        for calls in (FEW, FEW, MANY):  # the first starts the workers
            rig.reset()
            since = int(time.time() * 1000)
            task_id = _buy(caller, calls)
            time.sleep(2)
            used[calls] = counted(rig, [task_id], since)
    return used
