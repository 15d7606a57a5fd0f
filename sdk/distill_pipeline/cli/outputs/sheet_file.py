"""--output for a batch: the input's columns, then the output's, then how each row went."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from distill_pipeline.cli.inputs.cells import guarded, is_plain_number
from distill_pipeline.cli.inputs.rows import LINES, TABLES, Table
from distill_pipeline.cli.inputs.sheet import Sheet
from distill_pipeline.cli.outputs.result_file import cell_of, table_bytes, write_whole
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.networks import usdc
from pipeline_core.protocol.rawjson import Json

Fields = dict[str, Json]

_NULL = Json(b"null")
_NOT_SENT = Json(b'{"status":"not_run"}')  # a row after --first
_OUTCOME = {"status": _NULL, "error": _NULL, "cost": Json(b"0")}
_JSON = (".json", *LINES)


def check_format(path: Path | None) -> None:
    if path and path.suffix.lower() not in (*TABLES, *_JSON, ".txt", ""):
        raise ValueError(f"A batch can't be saved as {path.suffix}. Use .csv, .tsv or .json.")


def save_sheet(sheet: Sheet | None, results: Sequence[Json], path: Path) -> list[str]:
    """Returns what to tell the person. Without the sheet, rows go by their numbers."""
    inputs = [dict(row.fields) for row in sheet.rows] if sheet else _numbered(len(results))
    results = [*results, *[_NOT_SENT] * (len(inputs) - len(results))]
    outputs = [*map(_output, results)]
    own, found = _names(inputs), _names(outputs)
    outcome_columns = _unlike(_OUTCOME, own)
    output_columns = _unlike(found, [*own, *outcome_columns.values()])
    added = [
        {column: output.get(name, _NULL) for name, column in output_columns.items()}
        | {outcome_columns[name]: row.fields.get(name, none) for name, none in _OUTCOME.items()}
        for output, row in zip(outputs, results, strict=True)
    ]
    if (suffix := path.suffix.lower()) in _JSON:
        rows = [rawjson.dump(given | more) for given, more in zip(inputs, added, strict=True)]
        write_whole(path, (b"\n".join(rows) if suffix in LINES else rawjson.dump(rows)) + b"\n")
    else:
        write_whole(path, _table(sheet.table if sheet else None, inputs, added, suffix))
    renamed = [
        f"The name {quoted(name)} is taken, so {whose} is in the column {quoted(column)}."
        for whose, columns in (("the result's", output_columns), ("the batch's", outcome_columns))
        for name, column in columns.items()
        if name != column
    ]
    return [f"Saved {path}", *renamed]


def _table(table: Table | None, inputs: list[Fields], added: list[Fields], suffix: str) -> bytes:
    separator = TABLES.get(suffix, ",")
    if table and (suffix not in TABLES or (separator == "\t") == (table.separator == "\t")):
        separator = table.separator
    cells = [[*map(guarded, added[0])], *(_cells(row, separator) for row in added)]
    if table is None:
        names = _names(inputs)
        own = [[*map(guarded, names)], *([cell_of(row.get(n)) for n in names] for row in inputs)]
        return table_bytes(map(list.__add__, own, cells), separator)
    declared = table.declared and separator == table.separator
    return table_bytes(_beside(table, cells), separator, declared=declared)


def _beside(table: Table, cells: list[list[str]]) -> Iterator[list[str]]:
    more = dict(zip((row.line for row in [table.header, *table.rows]), cells, strict=True))
    lines = table.as_written()
    width = max(len(line.cells) for line in lines)
    for line in lines:
        padding = [""] * (width - len(line.cells))
        yield [*line.cells, *padding, *more.get(line.line, [""] * len(cells[0]))]


def _cells(added: Fields, separator: str) -> list[str]:
    *values, cost = added.values()
    # A spreadsheet that saves semicolons has a decimal comma, and would take 1.5 for a date.
    mark = "," if separator == ";" else "."
    cells = (
        cell.replace(".", mark) if is_plain_number(cell) else cell for cell in map(cell_of, values)
    )
    return [*cells, usdc(int(cost)).replace(".", mark)]


def _output(result: Json) -> Fields:
    output = result.fields.get("output", _NULL)
    return dict(output.fields) if output.kind in ("object", "null") else {"output": output}


def _numbered(total: int) -> list[Fields]:
    return [{"row": rawjson.dump(number)} for number in range(1, total + 1)]


def _names(rows: Iterable[Fields]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _unlike(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """A column for each, numbered if need be. To a spreadsheet, Email and email are one name."""
    used, columns = {name.strip().casefold() for name in taken}, {}
    for name in names:
        tries = (f"{name}_{number}" if number > 1 else name for number in count(1))
        columns[name] = next(one for one in tries if one.strip().casefold() not in used)
        used.add(columns[name].strip().casefold())
    return columns
