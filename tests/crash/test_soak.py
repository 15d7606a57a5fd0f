"""Lists and workflows from concurrent callers, while one outside call in five goes wrong."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

from tests.crash.audit import Audit
from tests.crash.scenario import Scenario
from tests.crash.stage import open_stage
from tests.crash.stories import LARGE, SMALL, WORKFLOWS, Story
from tests.harness.caller import ENDED

SEED, TASKS, FAULT_RATE = 402, 160, 0.2
PIPELINES = [
    (["trace"], SMALL),
    (["shield"], SMALL),
    (["trace", "forge"], SMALL),
    (["shield", "refine"], SMALL),
    (["refine", "forge"], LARGE),
    (["shield", "trace", "forge"], SMALL),
]
HTTP_FAULTS = ["drop", "lose the reply", "fail before", "fail after"]
# The wiretap sits above botocore's retries, which turn most of AWS's faults into a repeat.
AWS_FAULTS = ["drop", "lose the reply", "repeat", "repeat"]


class Weather:
    """The fate of a call depends on the seed and its place in its own task, not on other tasks."""

    def __init__(self, seed):
        self._seed, self._made = seed, Counter()
        self.log = []

    def __call__(self, call):
        kind = call.function, call.name
        self._made[kind] += 1
        dice = random.Random(f"{self._seed} {kind} {self._made[kind]}")
        faults = AWS_FAULTS if call.to_aws else HTTP_FAULTS
        chosen = [dice.choice(faults)] if dice.random() < FAULT_RATE else []
        self.log.append((call.name.split(".")[0], bool(chosen)))
        return chosen


class Stormy(Scenario):
    starts_cold = watches_the_sweep = takes_turns = False

    def __init__(self, number):
        dice = random.Random(f"{SEED} {number}")
        pipeline, payload = dice.choice(PIPELINES)
        story = dice.choice(WORKFLOWS) if number % 2 else Story("a list", pipeline, payload=payload)
        story = replace(story, name=f"task {number}, {story.name}", keyed=dice.random() < 0.3)
        super().__init__(story, resends=dice.choice([0, 5, 5, 5]))
        self.weather = Weather(f"{SEED} {number}")

    def _faults_for(self, call, invocation):
        return self.weather(call)


def test_every_paid_task_ends_and_the_ledger_equals_the_chain():
    scenarios = [Stormy(number) for number in range(TASKS)]
    # After an RPC fault, an old task waits up to a minute to ask about its payment again.
    with open_stage(wait_scale=0.2) as stage:
        sweeps = stage.switchboard.bystander = Weather(SEED)  # recovery gets no better weather
        stage.play(scenarios, sweeps=100)
        audit = Audit(stage)

    log = sweeps.log + [entry for scenario in scenarios for entry in scenario.weather.log]
    calls, faults = Counter(peer for peer, _ in log), Counter(peer for peer, hit in log if hit)
    outcomes = Counter(
        (s.story.metered, task.get("outcome")) for s in scenarios for task in audit.paid_tasks(s)
    )
    print(f"{faults.total()} of {calls.total()} calls faulted; paid tasks: {dict(outcomes)}")

    assert not audit.breaches, audit.report()
    assert abs(faults.total() / calls.total() - FAULT_RATE) < 0.02
    for peer in ("agent", "facilitator", "rpc", "webhook", "dynamodb"):
        assert abs(faults[peer] / calls[peer] - FAULT_RATE) < 0.08, peer
    assert outcomes.total() > TASKS / 2
    assert outcomes.keys() == set(product((False, True), ENDED))
    assert any(scenario.canceled for scenario in scenarios)
    assert any(len(audit.paid_tasks(scenario)) == 2 for scenario in scenarios)  # a resume
