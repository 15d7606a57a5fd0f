"""Selling a task: check, verify, claim, reserve, settle, start."""

import uuid
from dataclasses import dataclass
from functools import partial

from x402.schemas.payments import PaymentPayload

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.items import Conflict
from pipeline_core.infra.part import part
from pipeline_core.infra.retry import Backoff
from pipeline_core.infra.telemetry import logger
from pipeline_core.infra.threads import within
from pipeline_core.money.facilitator import Facilitator, FacilitatorDown
from pipeline_core.money.paywall import Payment, PaymentRefused, Paywall
from pipeline_core.money.transfer import Paid, Refused
from pipeline_core.protocol.errors import unavailable
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.runs.calls.script_runner import ScriptRunners
from pipeline_core.runs.model.call import FIRST_STRAND
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.store.tasks import Tasks, log_as
from pipeline_core.runs.strands import Executions, start_strands, strands_after
from pipeline_core.sales.claims import Claims, FoundClaims, Ticket
from pipeline_core.sales.draft import Draft, DraftTask
from pipeline_core.sales.funds import Funds
from pipeline_core.sales.quote import Quoter
from pipeline_core.sales.retries import LANDING_SECONDS, RecogniseRetry

_CLAIMING = Backoff(first=0.01, longest=0.2, tries=6, jitter=True)
_HANDOVER_SECONDS = 3  # past the deadline, for the writes that follow a settlement
_SHORTEST_SETTLEMENT = 3  # with fewer seconds left, a settlement would only end as unknown


@dataclass(frozen=True)
class Order:
    request: InvokeRequest
    payment: Payment
    ticket: Ticket
    paywall: Paywall  # of the route that it came by
    deadline: float


@dataclass(frozen=True)
class Sale:
    task: Task
    replayed: bool


@part
class Sell:
    quoter: Quoter
    draft_task: DraftTask
    recognise: RecogniseRetry
    facilitator: Facilitator
    funds: Funds
    claims: Claims
    tasks: Tasks
    runners: ScriptRunners
    executions: Executions
    clock: Clock

    def __call__(self, order: Order) -> Sale:
        """Raises `PaymentRefused`, `FacilitatorDown` or `Rejection`, and then nothing is kept."""
        for _ in _CLAIMING.attempts(self.clock):
            try:
                found = self.claims.look_up(order.ticket, self.clock.now())
                if earlier := self.recognise(found, order.payment, order.deadline):
                    if log_as(earlier).status == "queued" and earlier.run.in_flight:
                        self._start(earlier, order.deadline)  # its invoke may have died first
                    return Sale(earlier, replayed=True)
                return Sale(self._sell(order, found), replayed=False)
            except Conflict:  # a copy of this request is ahead of us
                continue
        message = "This payment is being processed. Send the same request again."
        raise unavailable("busy", message, 1)

    def _sell(self, order: Order, found: FoundClaims) -> Task:
        quote = self.quoter.quote(order.request)
        if quote.resumption:  # the authorization must also prove who asks
            self.clock.sleep(LANDING_SECONDS)
        payload = self._verify(order, quote.price.amount)
        quote = self.quoter.admit(quote, order.ticket.payer)
        draft = self.draft_task(str(uuid.uuid4()), quote, order.payment.transfer(self.clock.now()))
        task = log_as(self.claims.claim(order.ticket, draft.task, found))
        self._reserve(draft, order, follow=found.following is not None)
        settlement = self.facilitator.settle(payload, order.deadline)
        logger.info("Settlement answered", settlement=repr(settlement))
        if isinstance(settlement, Refused):
            self._void(draft, follow=True)
            if settlement.ours:
                raise FacilitatorDown(settlement.reason)
            raise PaymentRefused.by_facilitator(settlement)
        if isinstance(settlement, Paid):
            task = self._book(task, settlement, order.deadline)
        self._start(task, order.deadline)
        return task

    def _verify(self, order: Order, price: int) -> PaymentPayload:
        try:
            payload = order.paywall.check(order.payment, price)
            order.payment.check_validity(self.clock.now())
            if refused := self.facilitator.verify(payload, order.deadline):
                raise PaymentRefused.by_facilitator(refused)
        except PaymentRefused:
            # A copy may have been claimed since we looked, and a 402 would have it paid for twice.
            found = self.claims.look_up(order.ticket, self.clock.now())
            if found.on_authorization or found.on_key:
                raise Conflict from None
            raise
        return payload

    def _reserve(self, draft: Draft, order: Order, *, follow: bool) -> None:
        """The last things that can fail for free. After the claim, so the sweep can undo them."""
        try:
            # A copy that finds too little validity left looks for our claim before it says 402.
            # If there is still enough now, that copy can only come later, and will find it.
            order.payment.check_validity(self.clock.now())
            self.funds.reserve(draft.task.hold)
            self.draft_task.store(draft)
            if order.deadline - self.clock.now() < _SHORTEST_SETTLEMENT:
                raise unavailable("too_slow", "Ran out of time. Nothing was charged. Try again.", 1)
        except Exception:
            self._void(draft, follow=follow)
            raise

    def _void(self, draft: Draft, *, follow: bool) -> None:
        self.funds.release(draft.task.hold)
        self.tasks.update(draft.task, lambda task: task.void(self.clock.now(), follow=follow))
        if draft.resumption:
            draft.resumption.take_back(draft.task.id)

    # From here on the caller may have paid, and must get the task id in time, whatever fails.

    def _book(self, task: Task, paid: Paid, deadline: float) -> Task:
        opener = self.runners.open(task)
        change = partial(Task.settle_charge, settlement=paid, now=self.clock.now(), opener=opener)
        try:
            return within(self._handover(deadline), partial(self.tasks.update, task, change))
        except Exception:  # noqa: BLE001
            logger.exception("Could not record the payment; the chain will show it")
            return task

    def _start(self, task: Task, deadline: float) -> None:
        strands = [FIRST_STRAND, *strands_after(task, None)]
        try:
            within(self._handover(deadline), partial(start_strands, task, self.executions, strands))
        except TimeoutError:
            logger.warning("Could not start the execution in time; the sweep will")

    def _handover(self, deadline: float) -> float:
        return deadline + _HANDOVER_SECONDS - self.clock.now()
