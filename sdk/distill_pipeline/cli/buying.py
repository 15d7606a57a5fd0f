"""From a request to its quote, its signed order, and its saved result."""

import shlex
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from distill_pipeline.cli import exits
from distill_pipeline.cli.app import CommandFailed
from distill_pipeline.cli.arguments import read_key, read_usdc
from distill_pipeline.cli.display import Display
from distill_pipeline.cli.requesting import Request
from distill_pipeline.cli.saving import save
from distill_pipeline.client import Client
from distill_pipeline.errors import PipelineError, Rejected, TermsDeclined
from distill_pipeline.models import Order, Quote, Status
from pipeline_core.protocol.errors import did_you_mean
from pipeline_core.protocol.networks import usdc
from pipeline_core.protocol.rawjson import Json

_T = TypeVar("_T")


def quote_for(client: Client, request: Request) -> tuple[Quote, Request]:
    def ask(meant: Request) -> Quote:
        return client.quote(meant.steps, meant.payload, mocks=meant.mocks, **meant.options)

    return _as_meant(client, request, ask)


def payer(request: Request, url: str, keystore: Path | None, max_price: str) -> Client:
    if request.mocks:
        raise ValueError('"mocks" are for `pipeline quote`. To pay, take them out of the file.')
    return Client(url, read_key(keystore), max_price=read_usdc(max_price))


def order_for(client: Client, request: Request, key: str | None = None) -> tuple[Order, Request]:
    # Always a key, since this process can't hand its order to the next one.
    key = str(uuid.uuid4()) if key is None else key

    def ask(meant: Request) -> Order:
        return client.prepare(meant.steps, meant.payload, idempotency_key=key, **meant.options)

    try:
        return _as_meant(client, request, ask)
    except TermsDeclined as declined:
        if declined.price is None:
            raise
        advice = f"To allow it, pass --max-price {usdc(declined.price)}"
        raise ValueError(f"{declined} {advice}") from None


def _as_meant(client: Client, request: Request, ask: Callable[[Request], _T]) -> tuple[_T, Request]:
    """A single name is an agent if there is one, and otherwise a published workflow."""
    try:
        return ask(request), request
    except Rejected as refusal:
        match request.steps:
            case [str(typed)] if refusal.code == "unknown_agent":
                name, names = typed.strip().lower(), []
            case _:
                raise
        with suppress(PipelineError):  # an earlier service has no such route
            names = [workflow.name for workflow in client.workflows().workflows]
        if name not in names:
            if hint := did_you_mean(name, names):
                message = f"{refusal} Nor is it a published workflow.{hint}"
                raise Rejected(message, refusal.code) from None
            raise
    named = replace(request, steps=None, options=request.options | {"workflow": name}, metered=True)
    return ask(named), named


def buy(
    client: Client, order: Order, display: Display, timeout: float | None, metered: bool = False
) -> Status:
    display.price(order.price, order.network, metered)
    with exits.paying(order.idempotency_key or ""), display.busy("Paying"):
        task_id = client.send(order).task_id
    with exits.following(task_id):
        return display.task(task_id, client.watch(task_id, timeout=timeout))


def finish(status: Status, display: Display, output: Path | None) -> int:
    """Save the result if that was asked for, and return the exit code."""
    if output is None:
        return exits.for_status(status)
    if status.final_output is None and status.status != "completed":
        display.heading(f"There is no result, so {output} is not written.")
        return exits.for_status(status)
    try:
        told = save(status.raw.fields.get("final_output", Json(b"null")), output)
    except OSError as error:
        again = f"pipeline status {shlex.quote(status.task_id)} --output FILE"
        message = f"The result can't be saved: {exits.unforeseen(error)} To try again, run: {again}"
        raise CommandFailed(message, exits.UNFINISHED) from None
    display.heading(told)
    return exits.for_status(status)
