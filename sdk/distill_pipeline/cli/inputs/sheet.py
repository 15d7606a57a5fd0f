"""--rows: a batch's rows, and the table that they came in, to which its results are added."""

from dataclasses import dataclass
from pathlib import PurePath

from distill_pipeline.cli.inputs.arguments import about, name_of, read_text
from distill_pipeline.cli.inputs.cells import unguarded
from distill_pipeline.cli.inputs.rows import LINES, Table, parse_table, read_data
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.rawjson import Json

_JSON_STARTS = ('{"', "[{", '["', "[[", "[]")  # a bracket alone may open a column's name


@dataclass(frozen=True)
class Sheet:
    rows: list[Json]
    text: str  # with `suffix`, all that it takes to read it again
    suffix: str
    table: Table | None = None  # None if it was JSON


def read_sheet(source: str) -> Sheet:
    return parse_sheet(read_text(source), PurePath(source).suffix.lower(), name_of(source))


def parse_sheet(text: str, suffix: str, subject: str) -> Sheet:
    """A table's cells stay text, since only the workflow knows which of them are quantities."""
    with about(subject):
        if suffix in (".json", *LINES) or "".join(text[:1000].split()).startswith(_JSON_STARTS):
            data = read_data(text, f"rows{suffix}")
            one_line = data.kind == "object" and suffix != ".json"
            return sheet_of(rawjson.dump([data]) if one_line else data, subject)
        table = parse_table(text, suffix)
    rows = [
        rawjson.dump({name: unguarded(row.cells[place]) for name, place in table.places.items()})
        for row in table.rows
    ]
    return Sheet(_counted(rows, subject), text, suffix, table)


def sheet_of(array: Json, subject: str) -> Sheet:
    example = 'such as [{"site": "example.com"}]'
    if array.kind != "array":
        raise ValueError(f"{subject} must hold an array of objects, {example}.")
    rows = list(rawjson.children(array))
    for number, row in enumerate(rows, start=1):
        if row.kind != "object":
            raise ValueError(f"{subject} must hold only objects, {example}. Row {number} is not.")
    return Sheet(_counted(rows, subject), array.decode(), ".json")


def _counted(rows: list[Json], subject: str) -> list[Json]:
    if not rows:
        raise ValueError(f"{subject} has no rows.")
    if len(rows) > limits.ROWS:
        most = f"a batch takes {limits.ROWS:,}"
        raise ValueError(f"{subject} has {len(rows):,} rows, and {most}. Split the file.")
    return rows
