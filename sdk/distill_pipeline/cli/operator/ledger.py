"""The operator's commands that read the ledger: task, tasks, ledger and write-off."""

import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from distill_pipeline.cli.app import CommandFailed, app
from distill_pipeline.cli.exits import REFUSED
from distill_pipeline.cli.operator.stack import PANEL, Region, Stack, Yes, opened
from distill_pipeline.cli.outputs.reports import (
    AsJson,
    confirm,
    print_json,
    print_rows,
    print_table,
)
from pipeline_core.protocol.networks import usdc

if TYPE_CHECKING:
    from distill_pipeline.operator.deployment import Deployment
    from distill_pipeline.operator.ledger import Movement
    from pipeline_core.runs.model.task import Task

# Also as the service prints a time, so that one can be pasted.
_TIMES = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y-%m-%dT%H:%M:%S.%f%z",
]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SINCE = "a span such as 90m, 12h or 1d, or a time in UTC such as 2026-01-31 or 2026-01-31T09:00:00"
_AMOUNTS = ("revenue", "cost", "refunds", "payouts", "margin")
_LISTED = ("started_at", "task_id", "status", "workflow", "margin", "error_code", "failed_at")

Since = Annotated[
    str | None, typer.Option(metavar="TIME", help=f"Only tasks from then on: {_SINCE}.")
]


@app.command(rich_help_panel=PANEL)
def task(task_id: str, stack: Stack = None, region: Region = None, as_json: AsJson = False) -> None:
    """Tell one task's story, even after its status has expired."""
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.story import Story

        story = Story.of(_find(deployment, task_id), deployment.parts.results)
    if as_json:
        print_json(story.facts())
    else:
        print_rows(story.lines())


@app.command(rich_help_panel=PANEL)
def tasks(
    stack: Stack = None,
    region: Region = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only those that ended failed or partial.")
    ] = False,
    since: Since = None,
    limit: Annotated[int, typer.Option(min=1, help="The most tasks to show.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List tasks, the newest first."""
    start = _read_since(since)
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.ledger import read_ledger
        from distill_pipeline.operator.summaries import has_failed, outline

        accounts = read_ledger(deployment.settings.ledger_table, start).accounts
    found = [account for account in reversed(accounts) if has_failed(account) or not failed]
    rows = [outline(account) for account in found[:limit]]
    if as_json:
        print_json({"tasks": rows, "total": len(found)})
        return
    if not rows:
        print("No tasks.")
        return
    print_table([_cells({name: row[name] for name in _LISTED}) for row in rows])
    if len(found) > limit:
        print(f"These are the newest {limit:,} of {len(found):,}. For more, raise --limit.")


@app.command("write-off", rich_help_panel=PANEL)
def write_off(
    task_id: str,
    stack: Stack = None,
    region: Region = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Give up on a refund or a payout that can never land, so that its account can close."""
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.debts import describe, objection, stuck

        found = _find(deployment, task_id)
        if problem := objection(found.account):
            raise CommandFailed(problem, REFUSED)
        confirm(f"Stop trying to pay {describe(stuck(found.account))}?", yes=yes, as_json=as_json)
        written = deployment.parts.tasks.update(found, lambda draft: draft.account.write_off())
    if not (debts := stuck(written.account)):
        raise CommandFailed("It has just landed, so nothing was written off.")
    if as_json:
        print_json({"task_id": found.id, "written_off": [vars(debt) for debt in debts]})
    else:
        print(
            f"Wrote off {describe(debts)}. Its last signature can still be used for five minutes. "
            "Pay nothing by hand until `pipeline task` shows the account closed."
        )


@app.command(rich_help_panel=PANEL)
def ledger(
    stack: Stack = None,
    region: Region = None,
    since: Since = None,
    by: Annotated[
        Literal["agent", "workflow"] | None,
        typer.Option(case_sensitive=False, help="Add a row for each."),
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write each movement here; - is stdout.")] = None,
    reconcile: Annotated[
        bool, typer.Option("--reconcile", help="Check against the chain.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show revenue, cost, refunds, payouts and margin."""
    start, piped = _read_since(since), csv == Path("-")
    if piped and (as_json or by):
        raise CommandFailed("With --json or --by, give --csv a file in place of -.", REFUSED)
    with opened(stack, region) as deployment:
        from distill_pipeline.operator import reconciling, summaries
        from distill_pipeline.operator.ledger import finish_withdrawals, read_ledger, total

        books = read_ledger(deployment.settings.ledger_table, start)
        finish_withdrawals(books.movements, deployment.parts.tasks, deployment.chain)
        sums = summaries.money(books.accounts) | {"withdrawn": total(books.movements, "withdrawal")}
        rows = summaries.BREAKDOWNS[by](books.accounts) if by else []
        if not (piped or as_json):
            _print_sums(sums, rows)
        if csv:
            _export(books.movements, csv)
        checked = reconciling.reconcile(books.movements, deployment, start) if reconcile else None
    if as_json:
        report: dict[str, object] = {**sums, **({f"by_{by}": rows} if by else {})}
        print_json(report | ({"reconciliation": vars(checked)} if checked else {}))
    elif checked:
        print(*checked.lines, sep="\n", file=sys.stderr if piped else sys.stdout)
    if checked and checked.differences:
        raise CommandFailed("\n".join(["The ledger differs from the chain.", *checked.differences]))


def _print_sums(sums: Mapping[str, int], rows: list[dict[str, Any]]) -> None:
    shown = {name: amount for name, amount in sums.items() if amount or name != "payouts"}
    print_rows((name.capitalize(), f"{usdc(amount)} USDC") for name, amount in shown.items())
    if rows:
        print()
        print_table([_cells(row) for row in rows])


def _export(movements: list["Movement"], file: Path) -> None:
    from distill_pipeline.operator.ledger import write_csv

    if file == Path("-"):
        write_csv(movements, sys.stdout)
        return
    try:
        with file.open("w", newline="", encoding="utf-8") as out:
            write_csv(movements, out)
    except OSError as error:
        raise CommandFailed(f"Could not write {file}: {error.strerror}.") from None


def _cells(row: Mapping[str, Any]) -> dict[str, str]:
    return {
        name.upper(): "-" if value is None else usdc(value) if name in _AMOUNTS else str(value)
        for name, value in row.items()
    }


def _find(deployment: "Deployment", task_id: str) -> "Task":
    if (found := deployment.parts.tasks.load(task_id.strip().lower() or "-")) is None:
        raise CommandFailed(f"The ledger has no task {task_id}.")
    return found


def _read_since(text: str | None) -> float:
    if text is None:
        return 0
    if span := re.fullmatch(r"([0-9]{1,9}) ?([smhdw])", text.strip().lower()):
        return max(0, time.time() - int(span[1]) * _SECONDS[span[2]])
    for form in _TIMES:
        with suppress(ValueError):
            moment = datetime.strptime(text.strip(), form)  # noqa: DTZ007 - UTC, if it has no zone
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise CommandFailed(f"--since takes {_SINCE}.", REFUSED)
