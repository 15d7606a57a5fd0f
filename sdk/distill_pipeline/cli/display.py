"""What the callers' commands print: live on a terminal, line by line in a pipe, or as JSON."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from distill_pipeline.cli.app import plain
from distill_pipeline.models import Agent, Catalog, Document, Input, Quote, Status, Step, Transfer
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.networks import NETWORKS, usdc

_COLOURS = {"completed": "green", "partial": "yellow", "failed": "red"}
_MARKS = {"completed": "✓", "failed": "✗"}
_SHOWN_CHARACTERS = 150  # of each field of a result, on a terminal
_SHOWN_FIELDS = 20


def line(*parts: str | tuple[str, str]) -> Text:
    """Every string is shown through here: as Text it holds no markup, and `plain` no escapes."""
    text = Text()
    for part in parts:
        words, style = (part, "") if isinstance(part, str) else part
        text.append(plain(words.replace("\n", " ")), style)
    return text


class Display:
    def __init__(self, as_json: bool = False) -> None:
        self._as_json = as_json
        self.console = Console(stderr=as_json)  # with --json, progress keeps off standard output

    def say(self, *parts: str | tuple[str, str]) -> None:
        self._print(line(*parts))

    def heading(self, title: str) -> None:
        self.say()
        self.say((title, "bold"))

    def busy(self, doing: str) -> AbstractContextManager[object]:
        return self.console.status(doing) if self.console.is_terminal else nullcontext()

    def price(self, amount: int, network_id: str) -> None:
        network = NETWORKS[network_id].name if network_id in NETWORKS else network_id
        self.say(("Price  ", "bold"), f"{usdc(amount)} USDC on {network}")

    def task(self, task_id: str, statuses: Iterable[Status]) -> Status:
        """Show each step as it goes, and then the last status, which is returned."""
        self.say(("Task   ", "bold"), task_id)
        self.say()
        status = self._follow(statuses)
        if not self._json(status):
            self._verdict(status)
            self._result(status)
            self._receipts(status)
            self._warnings(status.warnings)
        return status

    def quote(self, quote: Quote) -> None:
        if self._json(quote):
            return
        self.price(quote.price, quote.network)
        for step in quote.steps:
            self.say()
            self.say((step.agent, "bold"), (f"  {usdc(step.cost)} USDC, paid by Pipeline", "dim"))
            self.fields(step.inputs.items())
            if step.passes_through:
                self.say("  No field matches its inputs, so it gets all that there is so far.")
        self._warnings(quote.warnings)

    def catalog(self, catalog: Catalog) -> None:
        if self._json(catalog):
            return
        for agent in catalog.agents:
            self.agent(agent)
        floor = "" if catalog.pricing_mode == "flat" else "at least "
        self.say(
            f"You pay {floor}{usdc(catalog.price)} USDC for up to {catalog.max_steps} steps, "
            f"whose agents may cost {usdc(catalog.max_task_cost)} USDC in all."
        )

    def agent(self, agent: Agent) -> None:
        self.say((agent.id, "bold"), (f"  {usdc(agent.price)} USDC", "dim"))
        needs = [_input(name, field) for name, field in agent.inputs.items() if field.required]
        takes = [_input(name, field) for name, field in agent.inputs.items() if not field.required]
        rows = {"does": agent.description, "needs": ", ".join(needs), "takes": ", ".join(takes)}
        self.fields((label, text) for label, text in rows.items() if text)
        self.say()

    def fields(self, rows: Iterable[tuple[str, str]]) -> None:
        """Names and values in two columns. In a pipe, a row is one line however long."""
        cells = [(line((name, "cyan")), line(value)) for name, value in rows]
        if self.console.is_terminal:
            table = Table.grid(padding=(0, 2))
            table.add_column(no_wrap=True, max_width=30)
            table.add_column(overflow="fold")
            for cell in cells:
                table.add_row(*cell)
            self.console.print(Padding.indent(table, 2))
            return
        width = max((len(name) for name, _ in cells), default=0)
        for name, value in cells:  # past Rich, which is slow over megabytes
            print(f"  {name.plain:{width}}  {value.plain}", file=self.console.file, flush=True)

    def _follow(self, statuses: Iterable[Status]) -> Status:
        shown, spinner = 0, Spinner("dots", style="cyan")
        live = Live(console=self.console, transient=True, refresh_per_second=12)
        with live if self.console.is_terminal else nullcontext():
            for status in statuses:
                width = max(map(len, status.pipeline), default=0)
                done = [step for step in status.steps if step.status != "running"]
                live.update(_ahead(status, len(done), width, spinner))
                for step in done[shown:]:
                    self._step(step, width)
                shown = max(shown, len(done))
        for index, agent in enumerate(status.pipeline[shown:], start=shown):
            state = "running" if index < len(status.steps) else "waiting"
            self.say((f"  · {agent:{width}}  {'not run' if status.ended else state}", "dim"))
        return status

    def _step(self, step: Step, width: int) -> None:
        colour = _COLOURS[step.status]
        self.say(
            (f"  {_MARKS[step.status]} ", colour),
            (f"{step.agent:{width}}  ", "bold"),
            (f"{step.status:9}", colour),
            f"  {(step.duration_ms or 0) / 1000:5.2f} s  ",
            _amount(step.payment) if step.payment else "not paid",
        )

    def _verdict(self, status: Status) -> None:
        word = (status.status.capitalize(), f"bold {_COLOURS.get(status.status, 'cyan')}")
        self.say()
        if status.error:
            self.say(word, f" at {status.failed_at}: {status.error}")
        elif status.completed_at:
            self.say(word, f" in {(status.completed_at - status.started_at).total_seconds():.2f} s")
        else:
            self.say(word)

    def _result(self, status: Status) -> None:
        if status.final_output is None:
            return
        output = status.raw.fields["final_output"]
        values = output.fields or {"output": output}
        whole = [(name, rawjson.text_of(raw) or raw.decode()) for name, raw in values.items()]
        rows = whole
        if self.console.is_terminal:
            rows = [(name, _shortened(value)) for name, value in whole[:_SHOWN_FIELDS]]
        self.heading("Result")
        self.fields(rows)
        if rows != whole:
            self.say((f"  In full: pipeline status {status.task_id} --json", "dim"))

    def _receipts(self, status: Status) -> None:
        transfers = list(_transfers(status))
        names = max(len(name) for name, _ in transfers)
        amounts = max(len(_amount(transfer)) for _, transfer in transfers)
        self.heading("Receipts")
        for name, transfer in transfers:
            self.say(
                (f"  {name:{names}}  ", "cyan"),
                f"{_amount(transfer):{amounts}}",
                (f"  {transfer.transaction}" if transfer.transaction else "", "dim"),
            )

    def _warnings(self, warnings: list[str]) -> None:
        if warnings:
            self.say()
        for warning in warnings:
            text = line(("Warning: ", "yellow"), warning)
            self.console.print(text, soft_wrap=not self.console.is_terminal)

    def _json(self, document: Document) -> bool:
        if self._as_json:
            # JSON lets a string hold raw C1 controls, and some terminals obey them.
            text = re.sub(r"[^ -~]+", lambda run: json.dumps(run[0])[1:-1], document.raw.decode())
            print(text, file=sys.stdout, flush=True)
        return self._as_json

    def _print(self, text: Text) -> None:
        self.console.print(text, soft_wrap=True)  # a hash broken over lines can't be copied


def _ahead(status: Status, done: int, width: int, spinner: Spinner) -> RenderableType:
    """The step in hand, and those that wait for it."""
    if status.ended or not (agents := status.pipeline[done:]):
        return Group()
    state = "confirming the payment" if status.payment.status == "pending" else status.status
    spinner.update(text=line((f"{agents[0]:{width}}  ", "bold"), (state, "cyan")))
    waiting = [line((f"· {agent:{width}}  waiting", "dim")) for agent in agents[1:]]
    return Padding.indent(Group(spinner, *waiting), 2)


def _input(name: str, field: Input) -> str:
    return f"{name} ({' | '.join(map(str, field.enum))})" if field.enum else name


def _transfers(status: Status) -> Iterator[tuple[str, Transfer]]:
    yield "you → Pipeline", status.payment
    for step in status.steps:
        if step.payment:
            yield f"Pipeline → {step.agent}", step.payment
    if status.payment.refund:
        yield "refund to you", status.payment.refund


def _amount(transfer: Transfer) -> str:
    if transfer.status == "unpaid":
        return "not paid"
    if transfer.amount is None:
        return "pending"
    return f"{usdc(transfer.amount)} USDC{' pending' if transfer.status == 'pending' else ''}"


def _shortened(value: str) -> str:
    return value if len(value) <= _SHOWN_CHARACTERS else value[: _SHOWN_CHARACTERS - 1] + "…"
