"""Buying a task and following it, written once for `Client` and `AsyncClient`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Unpack
from urllib.parse import quote, urlencode

from distill_pipeline.bodies import Options, Payload, Steps, write_body
from distill_pipeline.connection import LONGEST_PAUSE, Connection, Fault, retry_after
from distill_pipeline.errors import (
    AlreadySent,
    OutcomeUnknown,
    PaymentRefused,
    PipelineError,
    Rejected,
    StillRunning,
    TaskNotFound,
    Unavailable,
)
from distill_pipeline.flows import Flow, Pause, Stream
from distill_pipeline.models import Catalog, Order, Quote, Row, Rows, Status, Submission, Workflows
from pipeline_core.protocol import limits

if TYPE_CHECKING:
    from distill_pipeline.purse import Purse

DEFAULT_MAX_PRICE = 100_000
DEFAULT_REQUEST_TIMEOUT = 60  # the gateway gives up at 30 s, and a body may be megabytes
GRACE = 2  # seconds past a `timeout`, for the answer to the last poll
_LONGEST_HOLD = 20  # seconds that the service will keep a request open for its result
_IDEMPOTENCY_KEY = re.compile(rf"[!-~]([ -~]{{0,{limits.IDEMPOTENCY_KEY_LENGTH - 2}}}[!-~])?")
_SENT_BEFORE = Fault("It was sent before.", harmless=False)


class Calls:
    def __init__(
        self, connection: Connection, key: str | bytes | None, max_price: int, budget: int | None
    ) -> None:
        self._purse: Purse | None = None
        if key is not None:
            from distill_pipeline import purse  # eth-account is slow to load

            self._purse = purse.Purse(key, max_price, budget)
        self._connection = connection
        self.url, self.address = str(connection.base), self._purse.address if self._purse else None
        self._longest_hold = int(min(_LONGEST_HOLD, connection.request_timeout / 2))
        self.interrupted: dict[str, Order] = {}  # by payment

    def agents(self) -> Flow[Catalog]:
        """The deployed agents, with their prices and inputs. Free."""
        return (yield from self._connection.ask("agents", Catalog))[0]

    def search(
        self,
        query: str = "",
        *,
        max_price: int | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Flow[Catalog]:
        """A page of the whole catalog, best first. Its `next_cursor` gives the next. Free."""
        wanted = {"q": query, "max_price": max_price, "limit": limit, "cursor": cursor}
        given = {name: value for name, value in wanted.items() if value is not None}
        route = f"agents?{urlencode(given, errors='replace')}"
        return (yield from self._connection.ask(route, Catalog))[0]

    def workflows(self) -> Flow[Workflows]:
        """The published workflows, with their prices and inputs. Free."""
        return (yield from self._connection.ask("workflows", Workflows))[0]

    def quote(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        *,
        mocks: Payload | None = None,
        **options: Unpack[Options],
    ) -> Flow[Quote]:
        """The price and the routing of a request, or the refusal that it would get. Free.

        `mocks` has a made-up output for each step id, and makes the quote a rehearsal.
        """
        body = write_body(pipeline, payload, options, mocks)
        return (yield from self._connection.ask("quote", Quote, body))[0]

    def run(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Flow[Status]:
        """Pay for a list of agents or a workflow, and return its status once it has ended."""
        deadline = _deadline(timeout)
        order = yield from self._sign(pipeline, payload, options, self._to_buy_by(deadline))
        hold = int(max(0, min(self._longest_hold, deadline - monotonic())))
        with self._keeping(order):
            submission = yield from self._deliver(order, [], hold, self._to_buy_by(deadline))
            if isinstance(submission, Status):
                return submission
            return (yield from self.wait(submission.task_id, timeout=deadline - monotonic()))

    def submit(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        **options: Unpack[Options],
    ) -> Flow[Submission]:
        """Pay for a task, and return as soon as it has an id."""
        return (yield from self.send((yield from self._sign(pipeline, payload, options))))

    def prepare(
        self,
        pipeline: Steps | None = None,
        payload: Payload | None = None,
        **options: Unpack[Options],
    ) -> Flow[Order]:
        """Ask the price and sign for it. No money moves until the order is sent."""
        return self._sign(pipeline, payload, options)

    def send(self, order: Order) -> Flow[Submission]:
        """Send an order for the first time."""
        faults = [_SENT_BEFORE] if order.payment in self.interrupted else []
        with self._keeping(order):
            return (yield from self._deliver(order, faults))

    def resume(self, order: Order) -> Flow[Submission]:
        """Send an order that may have been sent before, and get the one task that it buys."""
        with self._keeping(order):
            return (yield from self._deliver(order, [_SENT_BEFORE]))

    def status(self, task_id: str) -> Flow[Status]:
        """The task as it is now. Free."""
        return (yield from self._about(task_id, "status"))[0]

    def cancel(self, task_id: str) -> Flow[Status]:
        """Sign nothing more for a task. It ends once its calls in flight have. Free."""
        return (yield from self._about(task_id, "cancel", body=b""))[0]

    def wait(self, task_id: str, *, timeout: float | None = None) -> Flow[Status]:
        """The task's status once it has ended."""
        deadline = _deadline(timeout)
        while True:
            status, pause = yield from self._poll(task_id, _LONGEST_HOLD, deadline)
            if status.ended:
                return status
            yield _rest(task_id, status, pause, deadline)

    def watch(self, task_id: str, timeout: float | None) -> Stream[Status]:
        deadline = _deadline(timeout)
        status, pause = yield from self._poll(task_id, 0, deadline)
        pause -= 1  # the next poll is held for that long
        yield status
        while not status.ended:
            yield _rest(task_id, status, pause, deadline)
            status, pause = yield from self._poll(task_id, 1, deadline)
            yield status

    def rows(self, task_id: str) -> Stream[Row]:
        cursor = None
        while True:
            page = yield from self.row_page(task_id, cursor=cursor)
            for row in page.rows:  # noqa: UP028 - a list's iterator can't be sent an answer
                yield row
            if (cursor := page.next_cursor) is None:
                return

    def row_page(
        self, task_id: str, *, cursor: str | None = None, limit: int = limits.PAGE_ROWS
    ) -> Flow[Rows]:
        """A page of a batch's rows. Its `next_cursor` gives the next. Free."""
        return self._rows(task_id, limit=limit, **({"cursor": cursor} if cursor else {}))

    def row(self, task_id: str, index: int) -> Flow[Row]:
        """One row of a batch, with its steps. Free."""
        return (yield from self._rows(task_id, index=index)).rows[0]

    def _rows(self, task_id: str, **query: object) -> Flow[Rows]:
        path = f"rows/{quote(task_id, safe='')}?{urlencode(query)}"
        with _concerning(task_id):
            return (yield from self._connection.ask(path, Rows))[0]

    def _poll(self, task_id: str, hold: int, deadline: float) -> Flow[tuple[Status, float]]:
        """The service holds a poll for up to so many seconds, which count towards the pause."""
        began = monotonic()
        hold = int(max(0, min(hold, self._longest_hold, deadline - began)))
        until = max(deadline, began) + GRACE
        try:
            status, pause = yield from self._about(task_id, "status", hold, until=until)
        except Unavailable as error:
            if monotonic() < until:
                raise
            message = f"The wait for task {task_id} ran out. {error}"
            raise StillRunning(message, task_id=task_id) from None
        return status, pause - (monotonic() - began)

    def _about(
        self, task_id: str, route: str, hold: int = 0, body: bytes | None = None, until: float = inf
    ) -> Flow[tuple[Status, float]]:
        path = f"{route}/{quote(task_id, safe='')}"
        wishes = {"Prefer": f"wait={hold}"} if hold else None
        with _concerning(task_id):
            status, headers = yield from self._connection.ask(
                path, Status, body, wishes, until=until
            )
        return status, min(retry_after(headers) or 1, LONGEST_PAUSE)

    def _sign(
        self, steps: Steps | None, payload: Payload | None, options: Options, until: float = inf
    ) -> Flow[Order]:
        if self._purse is None:
            raise ValueError("Paying needs a wallet. Pass its private key to Client as key.")
        body, key = write_body(steps, payload, options), options.get("idempotency_key")
        if key is not None and not _IDEMPOTENCY_KEY.fullmatch(key):
            length = limits.IDEMPOTENCY_KEY_LENGTH
            raise ValueError(f"An idempotency key is 1 to {length} printable ASCII characters.")
        try:
            yield from self._connection.ask("invoke", Submission, body, until=until)
        except PaymentRefused as challenge:
            payment_required = challenge.payment_required
        else:
            raise Unavailable("The service asked for no payment, so it is not Pipeline.")
        # A budget that is still JSON came from a file, and a file doesn't raise its reader's cap.
        cap = budget if isinstance(budget := options.get("budget"), int) else None
        terms, payment = self._purse.pay(payment_required, cap)
        return Order(
            price=terms.price,
            network=terms.offer.network,
            body=body.decode(),
            payment=payment,
            idempotency_key=key,
        )

    def _to_buy_by(self, deadline: float) -> float:
        """However short the wait, a purchase has one request's time: to cut it leaves a doubt."""
        return max(deadline + GRACE, monotonic() + self._connection.request_timeout)

    @contextmanager
    def _keeping(self, order: Order) -> Iterator[None]:
        """A cancellation can't carry the order out: asyncio swaps it for errors of its own."""
        try:
            yield
        except (Rejected, TaskNotFound, AlreadySent):  # sending it again would get the same answer
            self.interrupted.pop(order.payment, None)
            raise
        except PipelineError:
            raise
        except BaseException:
            self.interrupted[order.payment] = order
            raise
        self.interrupted.pop(order.payment, None)

    def _deliver(
        self, order: Order, faults: list[Fault], hold: int = 0, until: float = inf
    ) -> Flow[Submission]:
        headers = {"PAYMENT-SIGNATURE": order.payment}
        if order.idempotency_key:
            headers["Idempotency-Key"] = order.idempotency_key
        if hold > 0:
            headers["Prefer"] = f"wait={hold}"
        try:
            submission, answered = yield from self._connection.ask(
                "invoke", Submission, order.body.encode(), headers, faults, until
            )
        except (Unavailable, Rejected) as error:
            if isinstance(error, Rejected) and error.code == "payment_replayed":
                raise AlreadySent(f"This order may have been charged. {error}") from None
            # Invoke looks a payment up before it refuses one, so its refusal settles any doubt.
            refused = isinstance(error, Rejected) and error.code != "not_found"
            if refused or all(fault.harmless for fault in faults):
                raise
            raise OutcomeUnknown(str(error), order) from None
        if "preference-applied" in answered:
            with suppress(ValueError):  # the task is paid for, and polling can still read it
                return Status.parse(submission.raw)
        return submission


@contextmanager
def _concerning(task_id: str) -> Iterator[None]:
    try:
        yield
    except PipelineError as error:
        error.task_id = task_id
        raise


def _deadline(timeout: float | None) -> float:
    return inf if timeout is None else monotonic() + timeout


def _rest(task_id: str, status: Status, pause: float, deadline: float) -> Pause:
    if (left := deadline - monotonic()) <= 0:
        raise StillRunning(f"Task {task_id} is still {status.status}.", task_id=task_id)
    return Pause(max(0, min(pause, left)))
