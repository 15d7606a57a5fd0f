"""Random batches, with failures, cancels, lost executions, budgets and resumes."""

import random
from collections import Counter

import pytest

from pipeline_core.batches.rows import row_id
from tests.harness.batches import ROW, WORKFLOW_FEE, batch, numbered, rows_of, step
from tests.harness.parties import reply


def unreliable(seed, bought):
    tries = Counter()

    def work(given):
        tries[given["n"]] += 1
        if (luck := random.Random(f"{seed} {given} {tries[given['n']]}").random()) < 0.25:
            return reply(400, {"error": "no"}) if luck < 0.15 else reply(429, {}, retry_after="5")
        bought[given["n"]] += 1
        return given

    return work


def run_with_mishaps(world, chance, request):
    task_id, states = world.submit(request), world.executions.states
    # Ids are random, and rows are started on threads, so the seed picks among them by index.
    places = {row_id(task_id, index): index for index in range(6)} | {task_id: -1}
    for _ in range(40):
        if states:
            names = sorted(states, key=lambda name: (places[name[:36]], name[36:]))
            name, luck = chance.choice(names), chance.random()
            if luck < 0.04:
                world.cancel(task_id)
            elif luck < 0.12:
                del states[name]
            else:
                world.step(name)
    for _ in range(30):
        if world.task(task_id).settled:
            return world.status(task_id)
        world.sweep(after=700)
    raise AssertionError("the batch never settled")


@pytest.mark.parametrize("seed", range(8))
def test_a_batch_pays_exactly_for_its_rows_within_its_budget_and_buys_none_twice(world, seed):
    chance, bought = random.Random(seed), {name: Counter() for name in "ab"}
    world.a.work, world.b.work = (unreliable(f"{seed}{name}", bought[name]) for name in "ab")
    request = batch(
        steps=[step(), step("b", needs=chance.choice([[], ["a"]]))],
        rows=numbered(*chance.choices(range(6), k=6)),
        concurrency=chance.randint(1, 4),
        max_failures=chance.randint(1, 4),
    )
    for _ in range(3):
        budget, before = WORKFLOW_FEE + chance.randint(2 * ROW, 10 * ROW), world.spent
        status = run_with_mishaps(world, chance, request | {"budget": budget})
        rows = rows_of(world, status)
        costs = sum(row["cost"] for row in rows)
        fee = 0 if world.task(status["task_id"]).hold.ending == "abandoned" else WORKFLOW_FEE
        assert world.spent - before == status["spent"] == fee + costs <= budget
        shown = Counter(row["status"] for row in rows)
        assert shown + Counter(total=len(rows)) == +Counter(status["rows"])
        request = {"resume": status["task_id"]}
    assert {count for counts in bought.values() for count in counts.values()} <= {1}
