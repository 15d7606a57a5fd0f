"""The scheduler, driven through random plans, results, repeats and interleavings."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pipeline_core.infra.stored import Blob
from pipeline_core.language.plan import Choice, Plan, Step, ancestors_of
from pipeline_core.money.hold import Fees, Hold
from pipeline_core.money.transfer import Paid, Refused, Transfer
from pipeline_core.runs.model.advance import MOST_IN_FLIGHT, Fail, Run, Skip, advance
from pipeline_core.runs.model.call import CANCELED, STOPPED, Result
from pipeline_core.runs.model.run import Progress, RunState
from pipeline_core.runs.model.task import Task

EMPTY, FEES = Blob(size=2, inline=b"{}"), Fees(task=3000, call=250)
DONE, FAILED = Result(output=EMPTY, sent=True), Result(failure="http_400", sent=True)
UNANSWERED = Result(failure="http_502", sent=True)


def transfer(amount):
    return Transfer(
        network="n", payer="a", payee="b", amount=amount, nonce="n", signed_at=0, valid_before=9
    )


def task_of(steps):
    budget = sum(step.ceiling for step in steps)
    hold = Hold(
        id="t",
        network="n",
        created_at=0,
        charge=transfer(budget + FEES.for_calls(sum(step.possible_calls for step in steps))),
        budget=budget,
        fees=FEES,
    )
    run = RunState(steps=[Progress(agent=step.choices[0].agent) for step in steps])
    blobs = dict.fromkeys(("payload", "wiring", "entries"), EMPTY)
    return Task(run, hold, Plan(session_id="s", steps=steps, lifetime=1, **blobs))


@st.composite
def plans(draw):
    """Steps, and how each will open."""
    steps, openings = [], []
    for index in range(draw(st.integers(1, 6))):
        ceilings = draw(st.lists(st.integers(0, 5000), min_size=1, max_size=3))
        max_items = draw(st.none() | st.integers(0, 12))
        steps.append(
            Step(
                id=f"s{index}",
                choices=[Choice(agent=f"a{n}", ceiling=c) for n, c in enumerate(ceilings)],
                waits=[earlier for earlier in range(index) if draw(st.booleans())],
                optional=draw(st.booleans()),
                max_items=max_items,
            )
        )
        run = Run(max_items and max_items - draw(st.integers(0, 1)))
        openings.append(draw(st.sampled_from([run] * 6 + [Skip(), Fail("bad")])))
    return steps, openings


class Scheduling(RuleBasedStateMachine):
    @initialize(plan=plans(), paid=st.sampled_from([True, True, True, False]))
    def sell(self, plan, paid):
        steps, self.openings = plan
        self.task, self.opened, self.now, self.signed = task_of(steps), [], 0, set()
        self.run, self.before = self.task.run, self.task.draft().run
        if paid:
            self.settle(paid=True)

    def opener(self, run, index):
        assert index not in self.opened
        assert all(
            run.steps[earlier].ended for earlier in ancestors_of(self.task.plan.steps, index)
        )
        self.opened.append(index)
        return self.openings[index]

    def any_call(self, data):
        """Usually one in flight, and sometimes a repeat of one that has ended."""
        keys = [call.key for call in self.run.in_flight] * 3 + list(self.run.calls)
        return self.run.calls[data.draw(st.sampled_from(keys))]

    @rule(paid=st.booleans())
    def settle(self, paid):
        verdict = Paid("0x1", self.task.hold.charge.amount) if paid else Refused("expired")
        self.task.settle_charge(verdict, self.now, self.opener)

    @precondition(lambda self: self.run.calls)
    @rule(data=st.data(), discount=st.integers(0, 100))
    def sign(self, data, discount):
        call = self.any_call(data)
        ceiling = self.task.plan.steps[call.step].choices[call.choice].ceiling
        self.task.authorize(call.key, transfer(max(0, ceiling - discount)), self.now)

    @precondition(lambda self: self.run.calls)
    @rule(
        data=st.data(),
        results=st.lists(st.sampled_from([DONE, DONE, FAILED, UNANSWERED]), max_size=5),
    )
    def answer(self, data, results):
        for result in results:
            self.task.record(self.any_call(data).key, result, self.now, self.opener)
            self.nothing_that_happened_is_undone_or_starts_wrongly()

    @precondition(lambda self: self.now > 12)
    @rule(data=st.data(), by_caller=st.booleans())
    def stop(self, data, by_caller):
        if by_caller or not self.run.calls:
            self.task.stop(CANCELED, self.now)
        else:
            self.task.abandon(self.any_call(data).key, None, self.now)

    @invariant()
    def nothing_that_happened_is_undone_or_starts_wrongly(self):
        before, run, self.now = self.before, self.run, self.now + 1
        for key, was in before.calls.items():
            assert was.status == "running" or run.calls[key] == was
            assert not (before.stop and self.task.hold.payment_for(key) and key not in self.signed)
        for call in (run.calls[key] for key in run.calls.keys() - before.calls.keys()):
            assert self.task.hold.charge.status == "paid"
            assert not run.stop
            assert all(run.steps[i].ended for i in ancestors_of(self.task.plan.steps, call.step))
            tried = [c for c in run.calls_of(call.step) if c.item == call.item]
            assert [c.status for c in tried] == ["failed"] * call.choice + ["running"]
        assert all(new == old for new, old in zip(run.steps, before.steps) if old.ended)  # noqa: B905
        assert not before.outcome or (run.outcome, run.steps) == (
            before.outcome,
            before.steps,
        )
        self.before, costs = self.task.draft().run, self.task.hold.costs
        self.signed = {key for key, cost in costs.items() if cost.payment}

    @invariant()
    def each_call_in_flight_has_a_strand_to_itself(self):
        strands = [call.strand for call in self.run.in_flight]
        assert len(strands) == len({*strands}) <= MOST_IN_FLIGHT

    @invariant()
    def it_is_never_stuck_and_leaves_no_place_idle(self):
        run = self.run
        assert bool(run.outcome or self.task.hold.charge.status == "pending") != bool(run.in_flight)
        doubted = any(call.failure == UNANSWERED.failure for call in run.calls.values())
        if not (run.stop or doubted) and len(run.in_flight) < MOST_IN_FLIGHT:
            for index, progress in enumerate(run.steps):
                started = {call.item for call in run.calls_of(index)}
                wanted = 1 if progress.items is None else progress.items
                assert progress.status != "running" or len(started) == wanted

    @invariant()
    def advancing_again_changes_nothing(self):
        again = self.task.draft().run
        advance(self.task.plan, again, self.now + 1, self.opener)
        assert again == self.run

    @invariant()
    def spending_stays_under_the_ceilings(self):
        assert sum(payment.amount for payment in self.task.hold.payments) <= self.task.hold.budget
        assert len(self.run.calls) <= sum(step.possible_calls for step in self.task.plan.steps)

    def teardown(self):
        """It ends, and then the money adds up."""
        if not hasattr(self, "task"):
            return
        run, steps = self.run, self.task.plan.steps
        self.settle(paid=True)
        for _ in range(sum(step.possible_calls for step in steps)):
            for call in run.in_flight[:1]:
                result = DONE if self.task.may_pay(call.key) else Result(failure=STOPPED)
                self.task.record(call.key, result, self.now, self.opener)
        fine = [
            p.status in ("completed", "skipped") or (s.optional and p.ended)
            for s, p in zip(steps, run.steps, strict=True)
        ]
        if run.outcome == "completed":
            assert all(fine)
        else:
            some = any(progress.status == "completed" for progress in run.steps)
            assert run.outcome == ("partial" if some else "failed")
            assert run.steps[run.stop.step].failure == run.stop.code
            assert all(progress.status != "running" for progress in run.steps)
        for payment in self.task.hold.payments:
            payment.resolve(Paid("0x2", payment.amount))
        if self.task.hold.charge.moved and run.calls:
            sent = sum(call.sent for call in run.calls.values())
            assert self.task.hold.charge.moved - self.task.hold.due(
                "refund"
            ) - self.task.hold.cost == FEES.for_calls(sent)


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=120, stateful_step_count=25)


def test_a_fan_out_does_not_starve_the_step_beside_it():
    choices = [Choice(agent="a", ceiling=1)]
    task = task_of(
        [Step(id="many", choices=choices, max_items=50), Step(id="one", choices=choices)]
    )
    task.settle_charge(Paid("0x1", 1), 0, lambda _, index: Run(None if index else 50))
    assert task.running("1")


def test_a_straight_line_stays_on_one_strand():
    choices = [Choice(agent="a", ceiling=1)]
    task = task_of([Step(id="a", choices=choices), Step(id="b", choices=choices, waits=[0])])
    task.settle_charge(Paid("0x1", 1), 0, lambda *_: Run())
    task.record("0", DONE, 1)
    assert [call.strand for call in task.run.calls.values()] == ["", ""]
