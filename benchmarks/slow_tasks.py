"""Slow tasks, played through the real services on a fake clock, with a tally of what they use."""

import os
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from unittest import mock

from distill_pipeline.sandbox.emulator import Emulator
from pipeline_core.infra import aws
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.publication import parse_publication
from pipeline_core.runs.strands import key_in
from tests.harness.slow import answer_after, sell_jobs
from tests.harness.workflows import flow, step
from tests.harness.world import WALLET, open_world

# A function's state is followed by the Choice, and a poll also begins with a Wait.
_TRANSITIONS = {"step": 2, "poll": 3, "finish": 1, "done": 1}


@dataclass(frozen=True)
class Case:
    answer_seconds: int = 0
    job_seconds: int = 0
    takes_seconds: int | None = None
    calls: int = 1
    markup: int = 0
    max_price: int = 1000  # the seller asks for 1000


CASES = {
    "A prompt seller": Case(),
    "A seller that takes 50 s": Case(answer_seconds=50),
    "  with takes_seconds 60": Case(answer_seconds=50, takes_seconds=60),
    "A job of a minute": Case(job_seconds=60),
    "  with takes_seconds 120": Case(job_seconds=60, takes_seconds=120),
    "A job of an hour": Case(job_seconds=3600),
    "  with takes_seconds 3600": Case(job_seconds=3600, takes_seconds=3600),
    "100 calls that take 50 s": Case(answer_seconds=50, calls=100),
    "  with takes_seconds 60 ": Case(answer_seconds=50, takes_seconds=60, calls=100),
    "100 jobs of a minute": Case(job_seconds=60, calls=100),
    "  with takes_seconds 120 ": Case(job_seconds=60, takes_seconds=120, calls=100),
    "A payout": Case(markup=5000),
    "A payout and a refund": Case(markup=5000, max_price=2000),
}


@dataclass
class Tally:
    requests: list[Any] = field(default_factory=list)  # to DynamoDB
    used: Counter[str] = field(default_factory=Counter)
    waited: float = 0  # seconds, inside the step function
    polls: int = 0
    settlements: int = 0
    earned: int = 0  # what stays in the wallet

    def note(self, params: dict[str, Any], model: Any, **_: object) -> None:
        headers = {"x-amz-target": f"DynamoDB.{model.name}"}
        self.requests.append(SimpleNamespace(headers=headers, json=params))


def play(case: Case) -> Tally:
    nowhere = Emulator("").environment  # dummy credentials, and none of the person's own
    with mock.patch.dict(os.environ, nowhere), open_world() as world:
        world.a = world.add_seller("a", max_price=case.max_price, takes_seconds=case.takes_seconds)
        world.facilitator.smallest = 1000  # as Coinbase's has, so a smaller refund is raised
        answer_after(world, case.answer_seconds)
        polls = sell_jobs(world, case.job_seconds) if case.job_seconds else []
        body, tally = _order(world, case), Tally()
        aws.dynamodb().meta.events.register("provide-client-params.dynamodb", tally.note)
        task_id = world.submit(body)
        _execute(world, task_id, tally)
        world.work()
        task = world.task(task_id)
        if not (task.status == "completed" and task.settled):
            raise RuntimeError(f"{case} did not complete and settle")
        tally.polls, tally.earned = len(polls), world.profit
        tally.settlements = len(world.token.used) - case.calls  # sellers settle their own
        ours = [payer for payer, _ in world.token.used if payer == WALLET.address.lower()]
        events = 1 + len(task.debts)  # at most; each starts the books
        tally.used.update({"KMS signatures": len(ours), "events": events})
        tally.used["Lambda requests"] += 2 + events  # the 402 and the sale
        return tally


def _order(world: Any, case: Case) -> dict[str, Any]:
    items = {"for_each": list(range(case.calls))} if case.calls > 1 else {}
    body: dict[str, Any] = flow(step("a", input={}, **items))
    if not case.markup:
        return body
    terms = {"description": "One call.", "markup": case.markup, "author": "0x" + "a7" * 20}
    file = rawjson.dump({"workflow": body["workflow"], "inputs": {}, **terms})
    world.parts.publications.publish(parse_publication("one", 0, file))
    return {"workflow": "one"}


def _execute(world: Any, task_id: str, tally: Tally) -> None:
    """Each strand keeps its own time, as they would all wait at once."""
    states, clock, times = world.executions.states, world.clock, dict[str, float]()
    swept_at = clock.now()
    while states:
        times = {name: times.get(name, clock.now()) for name in states}
        name = min(times, key=times.__getitem__)
        clock.time, kind = times[name], states[name]["next"]
        while swept_at + 60 <= clock.now():  # the sweep reads each open task
            swept_at += 60
            world.task(task_id)
        tally.used["state transitions"] += _TRANSITIONS[kind]
        tally.used["Lambda requests"] += kind != "done"
        if kind in ("step", "poll"):
            states[name] = world.parts.run_call.through_short_waits(task_id, key_in(states[name]))
            tally.waited += clock.now() - times[name]
            times[name] = clock.now() + states[name].get("seconds", 0)
        else:
            world.step(name)
            tally.used["state transitions"] += 2  # the execution's start and end
