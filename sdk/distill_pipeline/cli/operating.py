"""The operator's commands. They reach a stack with the usual AWS credentials and region."""

import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distill_pipeline.cli.app import CommandFailed, app, plain
from distill_pipeline.cli.exits import INTERRUPTED
from distill_pipeline.cli.opening import REGION_HELP, STACK_HELP, Region, Stack, opened
from distill_pipeline.cli.registering import report
from pipeline_core.protocol.networks import ADDRESS_PATTERN, same_address, usdc

if TYPE_CHECKING:
    from distill_pipeline.operator.deployment import Deployment
    from pipeline_core.domain.task import Task

_PANEL = "Operating a stack"
wallet_app = typer.Typer(invoke_without_command=True)
webhooks_app = typer.Typer(help="See and resend failed webhooks.", no_args_is_help=True)
app.add_typer(wallet_app, name="wallet", rich_help_panel=_PANEL)
app.add_typer(webhooks_app, name="webhooks", rich_help_panel=_PANEL)

# Also as the service prints a time, so that one can be pasted.
_TIMES = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y-%m-%dT%H:%M:%S.%f%z",
]


def _show(rows: Iterable[tuple[str, str]]) -> None:
    for label, text in rows:
        print(f"{label:<12}{plain(text)}".replace("\n", " "))


@app.command(rich_help_panel=_PANEL)
def doctor(stack: Stack = None, region: Region = None) -> None:
    """Check the facilitator, the RPC node, the wallet, signing and each agent's live terms."""
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.doctor import examine

        report(examine(deployment))


@app.command(rich_help_panel=_PANEL)
def task(task_id: str, stack: Stack = None, region: Region = None) -> None:
    """Tell one task's story, even after its status has expired."""
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.story import tell

        _show(tell(_find(deployment, task_id), deployment.parts.results))


@app.command("write-off", rich_help_panel=_PANEL)
def write_off(
    task_id: str,
    stack: Stack = None,
    region: Region = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask for confirmation.")] = False,
) -> None:
    """Give up on a refund that can never land, so that its account can close."""
    with opened(stack, region) as deployment:
        found = _find(deployment, task_id)
        account = found.account
        if not account.refund or account.refund.final:
            raise CommandFailed("No refund has been tried and failed for this task.", 2)
        owed = f"{usdc(account.refund_due)} USDC to {account.charge.payer}"
        if not yes:
            typer.confirm(f"Stop trying to return {owed}?", abort=True)
        written = deployment.parts.tasks.update(found, lambda draft: draft.account.write_off())
        if written.account.refunded:
            raise CommandFailed("The refund has just landed, so nothing was written off.")
        print(
            f"Wrote off {owed}. Its last signature can still be used for five minutes. Pay "
            "nothing by hand until `pipeline task` shows the account closed."
        )


def _find(deployment: "Deployment", task_id: str) -> "Task":
    if (found := deployment.parts.tasks.load(task_id.strip().lower() or "-")) is None:
        raise CommandFailed(f"The ledger has no task {task_id}.")
    return found


@app.command(rich_help_panel=_PANEL)
def ledger(
    stack: Stack = None,
    region: Region = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            formats=_TIMES,
            metavar="TIME",
            help="Only tasks from then on, in UTC, as in 2026-01-31 or 2026-01-31T09:00:00.",
        ),
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write each movement here; - is stdout.")] = None,
    reconcile: Annotated[
        bool, typer.Option("--reconcile", help="Check against the chain.")
    ] = False,
) -> None:
    """Show revenue, cost, refunds and margin."""
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.ledger import (
            finish_withdrawals,
            read_ledger,
            total,
            write_csv,
        )

        start = since.replace(tzinfo=since.tzinfo or UTC).timestamp() if since else 0
        movements = read_ledger(deployment.settings.ledger_table, start)
        finish_withdrawals(movements, deployment.parts.tasks, deployment.chain)
        if csv == Path("-"):
            write_csv(movements, sys.stdout)
        else:
            revenue, cost, refunds = (total(movements, k) for k in ("charge", "step", "refund"))
            sums = {"Revenue": revenue, "Cost": cost, "Refunds": refunds}
            sums |= {
                "Margin": revenue - cost - refunds,
                "Withdrawn": total(movements, "withdrawal"),
            }
            _show((label, f"{usdc(amount)} USDC") for label, amount in sums.items())
            if csv:
                try:
                    with csv.open("w", newline="", encoding="utf-8") as out:
                        write_csv(movements, out)
                except OSError as error:
                    raise CommandFailed(f"Could not write {csv}: {error.strerror}.") from None
        if not reconcile:
            return
        from distill_pipeline.operator.reconciling import discrepancy, report_arrivals

        chain, notes = deployment.chain, sys.stderr if csv == Path("-") else sys.stdout
        ours = [deployment.wallet, deployment.settings.pay_to or deployment.wallet]
        print(*report_arrivals(movements, chain, ours, start), sep="\n", file=notes)
        final = [movement for movement in movements if movement.transfer.final]
        wrong = [
            f"{movement.kind} {movement.task_id or movement.transfer.nonce}: {problem}"
            for movement in final
            if (problem := discrepancy(movement, chain))
        ]
        if wrong:
            raise CommandFailed("\n".join(["The ledger differs from the chain.", *wrong]))
        still_open = len(movements) - len(final)
        verdict = f"All {len(final)} final entries match the chain; {still_open} are open."
        print(verdict, file=notes)


@wallet_app.callback()
def wallet(context: typer.Context, stack: Stack = None, region: Region = None) -> None:
    """Show the wallet's address and balance, or move USDC out of it."""
    context.obj = stack, region
    if context.invoked_subcommand is None:
        with opened(stack, region) as deployment:
            _show(
                [
                    ("Address", deployment.wallet),
                    ("Network", deployment.settings.network.name),
                    ("Balance", f"{usdc(deployment.chain.balance(deployment.wallet))} USDC"),
                    ("Owed", f"{usdc(deployment.owed())} USDC at most, to open tasks"),
                ]
            )


@wallet_app.command()
def withdraw(
    context: typer.Context,
    address: Annotated[str, typer.Argument(help="Where to send it.")],
    amount: Annotated[str, typer.Argument(help="In USDC, such as 2.50, or `all`.")],
    # The variables come through `wallet`, so that an option in either place wins over them.
    stack: Annotated[str | None, typer.Option(help=STACK_HELP)] = None,
    region: Annotated[str | None, typer.Option(help=REGION_HELP)] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask for confirmation.")] = False,
) -> None:
    """Send USDC out of the wallet, leaving what open tasks may still need."""
    with opened(stack or context.obj[0], region or context.obj[1]) as deployment:
        from distill_pipeline.operator import withdrawal
        from pipeline_core.domain.transfer import Paid, Refused
        from pipeline_core.payments.wallet import WrongWallet

        to = _recipient(address.strip(), deployment.wallet)
        spare = max(0, deployment.chain.balance(deployment.wallet) - deployment.owed())
        units = spare if amount.lower() == "all" else _base_units(amount.strip())
        if not 0 < units <= spare:
            raise CommandFailed(f"The wallet can spare {usdc(spare)} USDC, not {usdc(units)}.")
        network = deployment.settings.network.name
        if not yes:
            typer.confirm(f"Send {usdc(units)} USDC to {to} on {network}?", abort=True)
        doubt = "Check `pipeline wallet` before retrying."
        try:
            settlement = withdrawal.withdraw(deployment, to, units)
        except WrongWallet as wrong:
            raise CommandFailed(f"Nothing was sent: {wrong}.") from None
        except KeyboardInterrupt:
            message = f"Interrupted, and it may have been sent. {doubt}"
            raise CommandFailed(message, INTERRUPTED) from None
        match settlement:
            case Paid(transaction):
                print(f"Sent {usdc(units)} USDC to {to} in {transaction}")
            case Refused(reason):
                raise CommandFailed(f"Nothing was sent: {reason}.")
            case _:
                raise CommandFailed(f"The outcome is unknown. {doubt}")


def _recipient(address: str, wallet: str) -> str:
    from pipeline_core.protocol.addresses import checksummed

    if not re.fullmatch(ADDRESS_PATTERN, address):
        raise CommandFailed("The address must be 0x and 40 hex digits.", 2)
    digits = address[2:]
    if digits not in (digits.lower(), digits.upper(), checksummed(address)[2:]):
        raise CommandFailed("The address fails its checksum. Look for a typing slip.", 2)
    if same_address(address, wallet) or not int(digits, 16):
        raise CommandFailed("The address must not be the wallet's own, or zero.", 2)
    return checksummed(address)


def _base_units(amount: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{0,6})?|\.[0-9]{1,6}", amount):
        raise CommandFailed("Give the amount in USDC, such as 2.50, with at most 6 decimals.", 2)
    return int(Decimal(amount) * 1_000_000)


@webhooks_app.command("list")
def list_webhooks(stack: Stack = None, region: Region = None) -> None:
    """List the deliveries that ran out of attempts in the last three days."""
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.dead_letters import holding

        with holding(deployment.settings.dead_letter_queue_url) as letters:
            for one in sorted(letters.values(), key=lambda letter: letter.failed_at):
                print(
                    plain(f"{one.task_id}  {one.failed_at}  {one.status}  {one.host}  {one.error}")
                )
            if not letters:
                print("No failed deliveries.")


@webhooks_app.command()
def redeliver(
    task_id: Annotated[str | None, typer.Argument(help="The task to send again.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Send every listed one.")] = False,
    stack: Stack = None,
    region: Region = None,
) -> None:
    """Send a task's webhook again."""
    if bool(task_id) == everything:
        raise CommandFailed("Give a task id, or --all.", 2)
    with opened(stack, region) as deployment:
        from distill_pipeline.operator.dead_letters import discard, holding

        queue, failures = deployment.settings.dead_letter_queue_url, 0
        with holding(queue) as letters:
            for chosen in [task_id.strip().lower()] if task_id else list(letters):
                problem = deployment.redeliver(chosen)
                print(plain(f"{chosen}  {f'failed: {problem}' if problem else 'delivered'}"))
                if problem:
                    failures += 1
                elif chosen in letters:
                    discard(queue, letters[chosen])
        if failures:
            raise CommandFailed(f"{failures} could not be delivered.")
