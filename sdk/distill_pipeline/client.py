"""Buying a task and following it."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Self, Unpack
from urllib.parse import quote, urlencode

from distill_pipeline.bodies import Options, Payload, Steps, write_body
from distill_pipeline.connection import LONGEST_PAUSE, Connection, Fault, retry_after
from distill_pipeline.errors import (
    OutcomeUnknown,
    PaymentRefused,
    PipelineError,
    Rejected,
    StillRunning,
    Unavailable,
)
from distill_pipeline.models import Catalog, Order, Quote, Status, Submission, Workflows
from pipeline_core.protocol import limits

if TYPE_CHECKING:
    from distill_pipeline.purse import Purse

DEFAULT_MAX_PRICE = 100_000
_LONGEST_HOLD = 20  # seconds that the service will keep a request open for its result
_IDEMPOTENCY_KEY = re.compile(rf"[!-~]([ -~]{{0,{limits.IDEMPOTENCY_KEY_LENGTH - 2}}}[!-~])?")


class Client:
    """A caller of one deployment. Only paying needs a `key`. Threads may share a client.

    `max_price` caps each task and `budget` all that this client signs, both in base units of USDC.
    """

    def __init__(
        self,
        url: str,
        key: str | bytes | None = None,
        *,
        max_price: int = DEFAULT_MAX_PRICE,
        budget: int | None = None,
        retries: int = 4,
    ) -> None:
        self._purse: Purse | None = None
        if key is not None:
            from distill_pipeline import purse  # eth-account is slow to load

            self._purse = purse.Purse(key, max_price, budget)
        self._connection = Connection(url, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def agents(self) -> Catalog:
        """The deployed agents, with their prices and inputs. Free."""
        return self._connection.ask("agents", Catalog)[0]

    def search(
        self,
        query: str = "",
        *,
        max_price: int | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Catalog:
        """A page of the whole catalog, best first. Its `next_cursor` gives the next. Free."""
        wanted = {"q": query, "max_price": max_price, "limit": limit, "cursor": cursor}
        given = {name: value for name, value in wanted.items() if value is not None}
        return self._connection.ask(f"agents?{urlencode(given, errors='replace')}", Catalog)[0]

    def workflows(self) -> Workflows:
        """The published workflows, with their prices and inputs. Free."""
        return self._connection.ask("workflows", Workflows)[0]

    def quote(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        *,
        mocks: Payload | None = None,
        **options: Unpack[Options],
    ) -> Quote:
        """The price and the routing of a request, or the refusal that it would get. Free.

        `mocks` has a made-up output for each step id, and makes the quote a rehearsal.
        """
        body = write_body(pipeline, payload, options, mocks)
        return self._connection.ask("quote", Quote, body)[0]

    def run(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Status:
        """Pay for a list of agents or a workflow, and return its status once it has ended."""
        order = self.prepare(pipeline, payload, **options)
        began = time.monotonic()
        hold = _LONGEST_HOLD if timeout is None else int(min(timeout, _LONGEST_HOLD))
        submission = self._deliver(order, [], hold)
        if isinstance(submission, Status):
            return submission
        left = None if timeout is None else timeout - (time.monotonic() - began)
        return self.wait(submission.task_id, timeout=left)

    def submit(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        **options: Unpack[Options],
    ) -> Submission:
        """Pay for a task, and return as soon as it has an id."""
        return self.send(self.prepare(pipeline, payload, **options))

    def prepare(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        **options: Unpack[Options],
    ) -> Order:
        """Ask the price and sign for it. No money moves until the order is sent."""
        if self._purse is None:
            raise ValueError("Paying needs a wallet. Pass its private key to Client as key.")
        body, key = write_body(pipeline, payload, options), options.get("idempotency_key")
        if key is not None and not _IDEMPOTENCY_KEY.fullmatch(key):
            length = limits.IDEMPOTENCY_KEY_LENGTH
            raise ValueError(f"An idempotency key is 1 to {length} printable ASCII characters.")
        try:
            self._connection.ask("invoke", Submission, body)
        except PaymentRefused as challenge:
            payment_required = challenge.payment_required
        else:
            raise Unavailable("The service asked for no payment, so it is not Pipeline.")
        terms, payment = self._purse.pay(payment_required)
        return Order(
            price=terms.price,
            network=terms.offer.network,
            body=body.decode(),
            payment=payment,
            idempotency_key=key,
        )

    def send(self, order: Order) -> Submission:
        """Send an order for the first time."""
        return self._deliver(order, [])

    def resume(self, order: Order) -> Submission:
        """Send an order that may have been sent before, and get the one task that it buys."""
        return self._deliver(order, [Fault("It was sent before.", harmless=False)])

    def status(self, task_id: str) -> Status:
        """The task as it is now. Free."""
        return self._about(task_id, "status")[0]

    def cancel(self, task_id: str) -> Status:
        """Sign nothing more for a task. It ends once its calls in flight have. Free."""
        return self._about(task_id, "cancel", body=b"")[0]

    def wait(self, task_id: str, *, timeout: float | None = None) -> Status:
        """The task's status once it has ended."""
        statuses = self._follow(task_id, timeout, _LONGEST_HOLD, _LONGEST_HOLD)
        return next(status for status in statuses if status.ended)

    def watch(self, task_id: str, *, timeout: float | None = None) -> Iterator[Status]:
        """The status now, and then at the pace that the service asks for. The last has ended."""
        return self._follow(task_id, timeout, 0, 1)

    def _follow(
        self, task_id: str, timeout: float | None, hold: int, later_hold: int
    ) -> Iterator[Status]:
        """The service holds each poll for up to so many seconds, and answers when the task ends."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            began = time.monotonic()
            status, pause = self._about(task_id, "status", int(max(0, min(hold, deadline - began))))
            yield status
            if status.ended:
                return
            if (left := deadline - time.monotonic()) <= 0:
                raise StillRunning(f"Task {task_id} is still {status.status}.", task_id=task_id)
            # Time that is spent held counts as the pause.
            pause -= time.monotonic() - began if hold else later_hold
            time.sleep(max(0, min(pause, left)))
            hold = later_hold

    def _about(
        self, task_id: str, route: str, hold: int = 0, body: bytes | None = None
    ) -> tuple[Status, float]:
        path, wishes = f"{route}/{quote(task_id, safe='')}", {"Prefer": f"wait={hold}"}
        try:
            status, headers = self._connection.ask(path, Status, body, wishes if hold else None)
        except PipelineError as error:
            error.task_id = task_id
            raise
        return status, min(retry_after(headers) or 1, LONGEST_PAUSE)

    def _deliver(self, order: Order, faults: list[Fault], hold: int = 0) -> Submission:
        headers = {"PAYMENT-SIGNATURE": order.payment}
        if order.idempotency_key:
            headers["Idempotency-Key"] = order.idempotency_key
        if hold > 0:
            headers["Prefer"] = f"wait={hold}"
        try:
            submission, answered = self._connection.ask(
                "invoke", Submission, order.body.encode(), headers, faults
            )
        except (Unavailable, Rejected) as error:
            # Invoke looks a payment up before it refuses one, so its refusal settles any doubt.
            refused = isinstance(error, Rejected) and error.code != "not_found"
            if refused or all(fault.harmless for fault in faults):
                raise
            raise OutcomeUnknown(str(error), order) from None
        if "preference-applied" in answered:
            with suppress(ValueError):  # the task is paid for, and polling can still read it
                return Status.parse(submission.raw)
        return submission
