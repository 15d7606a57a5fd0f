"""The pins hold where a task, the registry and an earlier attempt disagree."""

import pytest

from pipeline_core.infra.blobs import blob_for
from pipeline_core.language.registry import write_entries
from tests.harness.stall import URL, offer
from tests.harness.workflows import flow


def named(id_, max_price, **fields):
    return {"id": id_, "agent": {"url": URL, "max_price": max_price}, "input": {}, **fields}


def test_a_seller_named_twice_is_held_to_each_steps_own_price(stall, world):
    status = world.run(flow(named("dear", 1000), named("cheap", 999, needs=["dear"])))
    assert "over its maximum of 999" in status["error"]
    assert stall.earned == 1000


def test_a_task_that_kept_no_entries_is_held_to_a_price_lowered_since_its_sale(world):
    task = world.parts.tasks.require(world.submit({"pipeline": ["a"]}))
    world.entries["a"]["max_price"] = 999
    world.deploy()
    entries = write_entries({"a": world.parts.registry["a"]})  # as format 1 is given them
    task.plan.entries = blob_for(task.id, entries)

    attempt = world.parts.run_call.make_call(task, "0", world.parts.runners.open(task))
    assert "over its maximum of 999" in attempt.result.error
    assert world.a.authorizations == []


def test_a_call_that_is_run_again_signs_for_no_second_payee(stall, world):
    def die(_):
        raise SystemExit

    stall.objection, task_id = die, world.submit(flow(named("only", 1000)))
    with pytest.raises(SystemExit):
        world.step()
    stall.objection, stall.offers = lambda _: None, lambda _: [offer(payTo="0x" + "66" * 20)]
    world.work()

    assert "payee changed" in world.status(task_id)["error"]
    assert len(stall.paid) == 1
