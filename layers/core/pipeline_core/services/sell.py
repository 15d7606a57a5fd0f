"""Selling a task: check, verify, claim, reserve, settle, start."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from x402.schemas import PaymentPayload

from pipeline_core.domain.account import Account, Paid, Refused, StepEntry
from pipeline_core.domain.plan import Callback, Task
from pipeline_core.domain.task import Record
from pipeline_core.infra.deadline import within
from pipeline_core.infra.settings import Settings
from pipeline_core.infra.telemetry import log_as, logger
from pipeline_core.payments.facilitator import Facilitator, FacilitatorDown
from pipeline_core.payments.paywall import Payment, PaymentRefused, Paywall, read_payment
from pipeline_core.planning.pricing import REFUND_FEE
from pipeline_core.protocol.errors import unavailable
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.runtime.executions import start_execution
from pipeline_core.services import recognise_retry as retries
from pipeline_core.services.quote import Quote, Quoter
from pipeline_core.services.reserve_funds import Treasury
from pipeline_core.store.blobs import Blobs, blob_for
from pipeline_core.store.claims import Claims, Standing, Ticket
from pipeline_core.store.items import Conflict, back_off
from pipeline_core.store.tasks import Records

_CLAIM_ATTEMPTS = 6
_HANDOVER_SECONDS = 3  # past the deadline, for the writes that follow a settlement
_SHORTEST_SETTLEMENT = 3  # with fewer seconds left, a settlement would only end as unknown


@dataclass(frozen=True)
class Sale:
    record: Record
    replayed: bool


@dataclass(frozen=True)
class _Order:
    request: InvokeRequest
    payment: Payment
    ticket: Ticket
    deadline: float


@dataclass(frozen=True)
class Checkout:
    settings: Settings
    quoter: Quoter
    paywall: Paywall
    facilitator: Facilitator
    treasury: Treasury
    claims: Claims
    records: Records
    blobs: Blobs

    def invoke(self, request: InvokeRequest, headers: Mapping[str, str], deadline: float) -> Sale:
        payment = read_payment(headers)
        try:
            if isinstance(payment, PaymentRefused):
                retries.idempotency_key(headers)  # a bad key is a 400, paid or not
                raise payment
            ticket = retries.ticket_for(self.settings.network, request, payment, headers)
            return self._sell_once(_Order(request, payment, ticket, deadline))
        except PaymentRefused as refusal:
            raise self.paywall.challenge(self.quoter.quote(request).price, refusal) from None
        except FacilitatorDown as down:
            logger.warning("The facilitator is down", cause=str(down))
            message = "The facilitator is down. This attempt was not charged; send it again."
            raise unavailable("facilitator_unavailable", message, 5) from None

    def _sell_once(self, order: _Order) -> Sale:
        for attempt in range(_CLAIM_ATTEMPTS):
            try:
                standing = self.claims.look_up(order.ticket, time.time())
                if earlier := retries.recognise(
                    standing,
                    order.payment,
                    self.paywall,
                    self.facilitator,
                    self.treasury.chain,
                    order.deadline,
                ):
                    log_as(earlier)
                    if earlier.position == 0 and earlier.status == "queued":
                        self._start(earlier, order.deadline)  # its invoke may have died first
                    return Sale(earlier, replayed=True)
                return Sale(self._sell(order, standing), replayed=False)
            except Conflict:  # a copy of this request is ahead of us
                back_off(attempt)
        raise unavailable(
            "busy", "This payment is being processed. Send the same request again.", 1
        )

    def _sell(self, order: _Order, standing: Standing) -> Record:
        quote = self.quoter.quote(order.request)
        payload = self.paywall.check(order.payment, quote.price, time.time())
        self._verify(order, payload)
        record = self.claims.claim(order.ticket, self._new_record(order, quote), standing)
        log_as(record)
        self._prepare(record, order)
        settlement = self.facilitator.settle(payload, order.deadline)
        logger.info("Settlement answered", settlement=repr(settlement))
        if isinstance(settlement, Refused):
            self._void(record)
            raise PaymentRefused.by_facilitator(settlement)
        if isinstance(settlement, Paid):
            record = self._book(record, settlement, order.deadline)
        self._start(record, order.deadline)
        return record

    def _verify(self, order: _Order, payload: PaymentPayload) -> None:
        if refused := self.facilitator.verify(payload, order.deadline):
            # A copy may have been settled since we looked, and a 402 would have it paid for twice.
            standing = self.claims.look_up(order.ticket, time.time())
            if standing.on_authorization or standing.on_key:
                raise Conflict
            raise PaymentRefused.by_facilitator(refused)

    def _new_record(self, order: _Order, quote: Quote) -> Record:
        request, task_id, now = order.request, str(uuid.uuid4()), time.time()
        url = request.callback_url
        account = Account(
            task_id=task_id,
            network=self.settings.network.id,
            created_at=now,
            charge=order.payment.transfer(now),
            steps=[StepEntry(agent=s.agent_id, budget=s.agent.max_price) for s in quote.steps],
            subsidy_reserved=max(0, quote.cost - quote.price),
            refund_fee=REFUND_FEE if self.settings.refund_policy == "automatic" else None,
        )
        task = Task(
            session_id=quote.session_id,
            payload=blob_for(task_id, request.payload),
            wiring=blob_for(task_id, request.wiring),
            callback=Callback(url=url, secret=request.callback_secret) if url else None,
            warnings=quote.lasting_warnings,
            lifetime=self.settings.task_ttl_seconds,
        )
        return Record(account, task)

    def _prepare(self, record: Record, order: _Order) -> None:
        """The last things that can fail for free. After the claim, so the sweep can undo them."""
        try:
            self.treasury.reserve(record.account)
            self.blobs.put(record.live.payload, order.request.payload)
            self.blobs.put(record.live.wiring, order.request.wiring)
            if order.deadline - time.time() < _SHORTEST_SETTLEMENT:
                raise unavailable("too_slow", "Ran out of time. Nothing was charged. Try again.", 1)
        except Exception:
            self._void(record)
            raise

    def _void(self, record: Record) -> None:
        self.treasury.subsidy.release(record.account)
        self.records.update(record, lambda draft: draft.void(time.time()))

    # From here on the caller may have paid, and must get the task id in time, whatever fails.

    def _book(self, record: Record, paid: Paid, deadline: float) -> Record:
        change = partial(Record.settle_charge, settlement=paid, now=time.time())
        try:
            return within(
                deadline + _HANDOVER_SECONDS, partial(self.records.update, record, change)
            )
        except Exception:  # noqa: BLE001
            logger.exception("Could not record the payment; the chain will show it")
            return record

    def _start(self, record: Record, deadline: float) -> None:
        start = partial(start_execution, self.settings.state_machine_arn, record)
        try:
            within(deadline + _HANDOVER_SECONDS, start)
        except Exception:  # noqa: BLE001
            logger.exception("Could not start the execution; the sweep will")
