"""`pipeline agents import`: registry entries from a Bazaar listing."""

from pathlib import Path
from typing import Annotated

import typer

from distill_pipeline.cli.agents.registry import NetworkOption, read_entries, write_entries
from distill_pipeline.cli.app import CommandFailed, agents_app, needs_extra, plain
from distill_pipeline.cli.outputs.reports import AsJson, print_json


@agents_app.command("import")
def import_agents(
    source: Annotated[str, typer.Argument(help="A Bazaar listing or a 402: a file or a URL.")],
    file: Annotated[Path, typer.Option(help="The registry file. It is created if need be.")],
    network: NetworkOption = "eip155:8453",
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Pin the payees and prices that have changed.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="A private host to let in, for development. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write an entry for each seller in a listing. No seller is called or paid."""
    with needs_extra("operator"):
        from distill_pipeline.importing.merging import import_records
        from distill_pipeline.importing.source import Unreadable, read_source
        from pipeline_core.infra.guard import Guard
        from pipeline_core.protocol.networks import NETWORKS

    entries = read_entries(file) if file.exists() else {}
    try:
        records = read_source(source)
    except Unreadable as problem:
        raise CommandFailed(f"The source {problem}. Nothing was imported.") from None
    guard = Guard.from_parameters(",".join(allow_host or ()), "")
    result = import_records(records, entries, NETWORKS[network], guard, accept_changes)
    write_entries(file, result.entries)
    if as_json:
        left_out = [{"listing": which, "reason": reason} for which, reason in result.left_out]
        terms = {"unchanged": result.known, "changed": result.changed, "accepted": accept_changes}
        print_json({"added": result.added, **terms, "left_out": left_out})
        return
    for which, reason in result.left_out:
        print(plain(f"Left out  {which} {reason}."))
    for name, change in result.changed.items():
        print(plain(f"{'Accepted' if accept_changes else 'Changed '}  {name}: {change}."))
    print(
        f"Read {len(records):,} listings into {file}: {len(result.added):,} new, "
        f"{len(result.known):,} with the same terms, {len(result.changed):,} with changed terms, "
        f"{len(result.left_out):,} left out."
    )
    if result.changed and not accept_changes:
        print("The old payees and prices were kept. To take the new, add --accept-changes.")
