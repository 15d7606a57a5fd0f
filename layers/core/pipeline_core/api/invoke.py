"""POST /entrypoints/pipeline/invoke"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass

from pipeline_core.api.gateway import PREFIX, Answer, answer
from pipeline_core.api.idempotency import idempotency_key
from pipeline_core.api.status import POLL_AGAIN, Wishes
from pipeline_core.domain.task import Task
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.telemetry import logger
from pipeline_core.infra.threads import within
from pipeline_core.payments.facilitator import FacilitatorDown
from pipeline_core.payments.paywall import PaymentRefused, read_payment, receipt_headers
from pipeline_core.protocol.errors import bad_request, unavailable
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import InvokeRequest, parse_request
from pipeline_core.services.read_status import StatusReader
from pipeline_core.services.report import summary
from pipeline_core.services.sell import Order, Sale, Sell
from pipeline_core.store.claims import Ticket

# The gateway gives up at 30 s. The rest is for a cold start and the writes after a settlement.
DEADLINE_SECONDS = 23
_READ_SECONDS = 3  # for a status that is ready just as the wait ends
_PROBE = re.compile(rb"(\xef\xbb\xbf)?\s*(\{\s*\}\s*)?")


@dataclass(frozen=True)
class PostInvoke:
    sell: Sell
    statuses: StatusReader
    list_price: int
    clock: Clock

    def __call__(self, body: bytes, headers: Mapping[str, str], query: Mapping[str, str]) -> Answer:
        began = self.clock.now()
        if _PROBE.fullmatch(body) and "payment-signature" not in headers:
            # Crawlers and wallets ask for the terms this way.
            raise self.sell.paywall.challenge(self.list_price, PaymentRefused.missing())
        request, wishes = parse_request(body), Wishes.read(headers, query)
        if request.mocks:
            message = f"mocks is for rehearsing, at {PREFIX}/quote. Drop it to buy a real run."
            raise bad_request("invalid_request", message)
        sale = self._sell(request, headers, began + DEADLINE_SECONDS)
        task = sale.task
        if wishes.wait and not sale.replayed:
            task, status = self._await_status(task, began + wishes.wait, wishes.fields)
            if status:
                where = {} if "task_id" in wishes.fields else {"Location": f"status/{task.id}"}
                return answer(200, status, receipt_headers(task.account) | wishes.applied | where)
        return answer(
            202 if task.account.charge.status == "pending" else 200,
            summary(task).wire(),
            {
                **receipt_headers(task.account),
                **({} if task.account.outcome else POLL_AGAIN),
                **({"Idempotent-Replayed": "true"} if sale.replayed else {}),
            },
        )

    def _sell(self, request: InvokeRequest, headers: Mapping[str, str], deadline: float) -> Sale:
        paywall, payment = self.sell.paywall, read_payment(headers)
        try:
            if isinstance(payment, PaymentRefused):
                idempotency_key(headers)  # a bad key is a 400, paid or not
                raise payment
            ticket = Ticket(
                paywall.network,
                payer=payment.authorization.payer,
                nonce=payment.authorization.nonce,
                key=idempotency_key(headers, payment.identifier),
                payment_hash=payment.fingerprint(),
                request_hash=request.fingerprint(),
            )
            return self.sell(Order(request, payment, ticket, deadline))
        except PaymentRefused as refusal:
            raise paywall.challenge(self.sell.quoter.quote(request).price.amount, refusal) from None
        except FacilitatorDown as down:
            logger.warning("The facilitator is down", cause=str(down))
            message = "The facilitator is down. This attempt was not charged; send it again."
            raise unavailable("facilitator_unavailable", message, 5) from None

    def _await_status(self, task: Task, until: float, fields: Set[str]) -> tuple[Task, Json | None]:
        def wait() -> tuple[Task, Json | None]:
            latest = self.statuses.wait_for_end(task, until)
            return latest, self.statuses.inline(latest, fields) if latest.account.outcome else None

        try:
            return within(until + _READ_SECONDS - self.clock.now(), wait)
        except Exception:  # noqa: BLE001 - the caller has paid, and must get the task id
            logger.exception("Could not wait for the task")
            return task, None
