"""The scheduler, driven through random plans, results, repeats and interleavings."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pipeline_core.infra.stored import Blob
from pipeline_core.language.plan import Choice, Plan, Step, ancestors_of
from pipeline_core.money.transfer import Paid, Refused, Transfer
from pipeline_core.runs.model.account import Account, Fees, Progress
from pipeline_core.runs.model.advance import MOST_IN_FLIGHT, Fail, Run, Skip, advance
from pipeline_core.runs.model.call import CANCELED, STOPPED, Result
from pipeline_core.runs.model.task import Task

EMPTY, FEES = Blob(size=2, inline=b"{}"), Fees(task=3000, call=250)
DONE, FAILED = Result(output=EMPTY, sent=True), Result(failure="http_400", sent=True)
UNANSWERED = Result(failure="http_502", sent=True)


def transfer(amount):
    return Transfer(payer="a", payee="b", amount=amount, nonce="n", signed_at=0, valid_before=9)


def task_of(steps):
    budget = sum(step.ceiling for step in steps)
    account = Account(
        task_id="t",
        network="n",
        created_at=0,
        charge=transfer(budget + FEES.for_calls(sum(step.possible_calls for step in steps))),
        budget=budget,
        fees=FEES,
        steps=[Progress(agent=step.choices[0].agent) for step in steps],
    )
    return Task(account, Plan(session_id="s", steps=steps, payload=EMPTY, wiring=EMPTY, lifetime=1))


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
        self.task, self.opened, self.now = task_of(steps), [], 0
        self.account, self.before = self.task.account, self.task.draft().account
        if paid:
            self.settle(paid=True)

    def opener(self, account, index):
        assert index not in self.opened
        assert all(
            account.steps[earlier].ended for earlier in ancestors_of(self.task.plan.steps, index)
        )
        self.opened.append(index)
        return self.openings[index]

    def any_call(self, data):
        """Usually one in flight, and sometimes a repeat of one that has ended."""
        keys = [call.key for call in self.account.in_flight] * 3 + list(self.account.calls)
        return self.account.calls[data.draw(st.sampled_from(keys))]

    @rule(paid=st.booleans())
    def settle(self, paid):
        verdict = Paid("0x1", self.account.charge.amount) if paid else Refused("expired")
        self.task.settle_charge(verdict, self.now, self.opener)

    @precondition(lambda self: self.account.calls)
    @rule(data=st.data(), discount=st.integers(0, 100))
    def sign(self, data, discount):
        call = self.any_call(data)
        ceiling = self.task.plan.steps[call.step].choices[call.choice].ceiling
        self.task.authorize(call.key, transfer(max(0, ceiling - discount)), self.now)

    @precondition(lambda self: self.account.calls)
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
        if by_caller or not self.account.calls:
            self.task.stop(CANCELED, self.now)
        else:
            self.task.abandon(self.any_call(data).key, None, self.now)

    @invariant()
    def nothing_that_happened_is_undone_or_starts_wrongly(self):
        before, account, self.now = self.before, self.account, self.now + 1
        for key, was in before.calls.items():
            assert was.status == "running" or account.calls[key] == was
            assert not (before.stop and account.calls[key].payment and not was.payment)
        for call in (account.calls[key] for key in account.calls.keys() - before.calls.keys()):
            assert account.charge.status == "paid"
            assert not account.stop
            assert all(
                account.steps[i].ended for i in ancestors_of(self.task.plan.steps, call.step)
            )
            tried = [c for c in account.calls_of(call.step) if c.item == call.item]
            assert [c.status for c in tried] == ["failed"] * call.choice + ["running"]
        assert all(new == old for new, old in zip(account.steps, before.steps) if old.ended)  # noqa: B905
        assert not before.outcome or (account.outcome, account.steps) == (
            before.outcome,
            before.steps,
        )
        self.before = self.task.draft().account

    @invariant()
    def each_call_in_flight_has_a_strand_to_itself(self):
        strands = [call.strand for call in self.account.in_flight]
        assert len(strands) == len({*strands}) <= MOST_IN_FLIGHT

    @invariant()
    def it_is_never_stuck_and_leaves_no_place_idle(self):
        account = self.account
        assert bool(account.outcome or account.charge.status == "pending") != bool(
            account.in_flight
        )
        doubted = any(call.failure == UNANSWERED.failure for call in account.calls.values())
        if not (account.stop or doubted) and len(account.in_flight) < MOST_IN_FLIGHT:
            for index, progress in enumerate(account.steps):
                started = {call.item for call in account.calls_of(index)}
                wanted = 1 if progress.items is None else progress.items
                assert progress.status != "running" or len(started) == wanted

    @invariant()
    def advancing_again_changes_nothing(self):
        again = self.task.draft().account
        advance(self.task.plan, again, self.now + 1, self.opener)
        assert again == self.account

    @invariant()
    def spending_stays_under_the_ceilings(self):
        assert sum(payment.amount for payment in self.account.payments) <= self.account.budget
        assert len(self.account.calls) <= sum(step.possible_calls for step in self.task.plan.steps)

    def teardown(self):
        """It ends, and then the money adds up."""
        if not hasattr(self, "task"):
            return
        account, steps = self.account, self.task.plan.steps
        self.settle(paid=True)
        for _ in range(sum(step.possible_calls for step in steps)):
            for call in account.in_flight[:1]:
                result = DONE if self.task.may_pay(call.key) else Result(failure=STOPPED)
                self.task.record(call.key, result, self.now, self.opener)
        fine = [
            p.status in ("completed", "skipped") or (s.optional and p.ended)
            for s, p in zip(steps, account.steps, strict=True)
        ]
        if account.outcome == "completed":
            assert all(fine)
        else:
            some = any(progress.status == "completed" for progress in account.steps)
            assert account.outcome == ("partial" if some else "failed")
            assert account.steps[account.stop.step].failure == account.stop.code
            assert all(progress.status != "running" for progress in account.steps)
        for payment in account.payments:
            payment.resolve(Paid("0x2", payment.amount))
        if account.charge.moved and account.calls:
            sent = sum(call.sent for call in account.calls.values())
            assert account.charge.moved - account.refund_due - account.cost == FEES.for_calls(sent)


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
    assert [call.strand for call in task.account.calls.values()] == ["", ""]
