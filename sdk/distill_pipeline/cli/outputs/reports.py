"""Printing without Rich: plain lines and tables, or JSON."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from distill_pipeline.cli.app import CommandFailed, plain
from distill_pipeline.cli.exits import REFUSED
from pipeline_core.protocol import rawjson

if TYPE_CHECKING:
    from distill_pipeline.probing import Finding

AsJson = Annotated[
    bool, typer.Option("--json", help="Print one JSON object. Its amounts are in base units.")
]


def print_json(document: Mapping[str, object] | rawjson.Json) -> None:
    """On one line and in ASCII, so that a terminal acts on none of it. No digit is lost."""
    text = document.decode() if isinstance(document, rawjson.Json) else json.dumps(document)
    print(re.sub(r"[^ -~]+", lambda run: json.dumps(run[0])[1:-1], text), flush=True)


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    for label, text in rows:
        print(f"{label:<12}{_cell(text)}")


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """The keys are its headings. No row is wrapped, so that each can be found with grep."""
    lines = [list(rows[0]), *([_cell(text) for text in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())


def print_findings(findings: Iterable["Finding"], as_json: bool) -> None:
    checks = []
    for finding in findings:
        checks.append({"ok": finding.ok, **vars(finding)})
        if not as_json:
            print(plain(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.subject}: {finding.detail}"))
            if finding.mend:
                print(f"      {finding.mend}")
    problems = sum(not check["ok"] for check in checks)
    if as_json:
        print_json({"ok": not problems, "checks": checks})
    if problems:
        raise CommandFailed(f"{problems} of the checks failed.")


def confirm(question: str, *, yes: bool, as_json: bool) -> None:
    if as_json and not yes:  # the question would end up in the JSON
        raise CommandFailed("With --json nothing can be asked, so add --yes.", REFUSED)
    if not yes:
        typer.confirm(question, abort=True)


def _cell(text: str) -> str:
    return plain(text).replace("\n", " ")
