"""A step's peak memory, in a process of its own. The emulator does not enforce MemorySize."""

import sys

import pytest
from flask import Response

from distill_pipeline.sandbox.market import sample_rows
from distill_pipeline.sandbox.sandbox import sandbox_registry
from distill_pipeline.sandbox.stack import PROJECT, read_template
from pipeline_core.protocol import limits
from tests.harness.fresh import Fresh, copy_layer, http_event, stop_the_sweep
from tests.harness.proxy import proxy_to
from tests.harness.rig import open_rig

pytestmark = [pytest.mark.deep, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]
MEMORY_SIZE = read_template()["Globals"]["Function"]["MemorySize"]


@pytest.fixture(scope="module")
def seller():
    with proxy_to() as opened:
        yield opened


@pytest.fixture(scope="module")
def shared_rig():
    with open_rig() as opened:
        stop_the_sweep(opened.sandbox)
        yield opened


@pytest.fixture
def fresh(rig, seller, tmp_path):
    agents = {"free": {"url": seller.url, "max_price": 0}}
    registry = sandbox_registry(rig.market, agents, {})
    return Fresh(rig.sandbox, copy_layer(PROJECT / "layers/core", tmp_path, registry))


def test_ten_thousand_rows_take_under_256_mb(fresh, caller):
    body = {"pipeline": ["refine"], "payload": {"data": sample_rows(10_000)}}
    task_id = fresh.paid_task(caller, body)

    assert fresh.step(task_id, 0).peak_mb < 256
    assert caller.poll(task_id).json()["status"] == "completed"


def crowded(size, prefix):
    """The costliest JSON for its size: as many distinct fields as will fit."""
    return b"{%s}" % b",".join(b'"%s%05x":0' % (prefix, i) for i in range(size // 11 - 1))


def test_a_task_at_the_limits_fits_in_each_functions_memory(fresh, caller, seller):
    prefixes = iter([b"a", b"b", b"c"])
    seller.behave = lambda seen, forward: Response(crowded(limits.AGENT_BODY_BYTES, next(prefixes)))
    wired = {"agent": "free", "from": {"x": "/payload/filler"}}
    payload = {"filler": "x" * (limits.REQUEST_BYTES - 1000)}
    task_id = fresh.paid_task(caller, {"pipeline": [wired] * 3 + ["free"], "payload": payload})

    runs = [fresh.step(task_id, index) for index in range(4)]
    runs.append(fresh.run("status", http_event("GET", f"status/{task_id}")))

    assert '"status":"partial"' in runs[-1].result["body"]  # all three don't fit in a fourth's body
    assert max(run.peak_mb for run in runs) < MEMORY_SIZE, [run.peak_mb for run in runs]
