"""From JSON, JSON Lines, CSV or TSV, as people and their programs save them, to one JSON value."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from distill_pipeline.cli.inputs.cells import Ambiguous, has_decimal_comma, read_column, unguarded
from distill_pipeline.files import Unreadable, parse_json
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.rawjson import Json

LINES = (".jsonl", ".ndjson")
TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}

_SEPARATORS = "\t;,"
_TITLE_LINES = 20
_DECLARED = re.compile(r'"?sep=(?P<separator>[^"\n])"?[,;\t ]*(?=\n|$)', re.IGNORECASE)
_DATUM = re.compile(r"0x[0-9a-fA-F]{8,}|https?://\S+")
_FIGURE = re.compile(r"[-+]?[$€£]?[0-9][0-9.,]*")
_RULE = re.compile(r":?-{2,}:?")  # under the header, from Markdown or a database's shell
_TOTAL = re.compile(r"((grand |sub-?)?total[es]?|summe|gesamt|totaal|итого|合計|合计):?", re.I)


@dataclass
class Row:
    line: int  # that it starts on
    cells: list[str]
    after_blank: bool = False

    @property
    def filled(self) -> dict[int, str]:
        return {place: cell for place, cell in enumerate(self.cells) if cell.strip()}

    @property
    def first(self) -> str:
        return next(iter(self.filled.values()))


@dataclass(frozen=True)
class Table:
    text: str  # without its sep= line
    separator: str
    declared: bool  # by that line
    header: Row
    places: dict[str, int]  # of each column, by its name
    rows: list[Row]

    def as_written(self) -> list[Row]:
        """Every line, titles and blank ones too, with the spaces that are around its cells."""
        lines = self.text.split("\n")
        tidy = split(_unpadded(self.text, self.separator), self.separator)
        ends = [*(row.line for row in tidy[1:]), len(lines) + 1]
        for row, end in zip(tidy, ends, strict=True):
            written = split("\n".join(lines[row.line - 1 : end - 1]), self.separator, strict=False)
            # A quote that follows a space is no quote to `csv`, and then the tidy cells are right.
            if written and [*map(str.strip, written[0].cells)] == [*map(str.strip, row.cells)]:
                row.cells = written[0].cells
        return tidy[self.declared :]


def parse_table(text: str, suffix: str) -> Table:
    if declared := _DECLARED.match(text):
        separator, text = declared["separator"], text[declared.end() :]
    else:
        separator = _separator(text, TABLES.get(suffix, ","))
    header, *rows = _rows(text, separator)
    places = _places(header)
    if len(places) > 1 and rows:
        _refuse_what_is_no_data(header, rows)
    return Table(text, separator, bool(declared), header, places, rows)


def read_table(text: str, suffix: str) -> Json:
    table = parse_table(text, suffix)
    rows, separator = table.rows, table.separator
    commas = separator == ";" or any(has_decimal_comma(cell) for row in rows for cell in row.cells)
    columns = {}
    for name, place in table.places.items():
        cells = [row.cells[place] for row in rows]
        try:
            columns[name] = read_column(name, cells, separator == ";", point_may_group=commas)
        except Ambiguous as doubt:
            where = f"line {rows[doubt.index].line}, column {quoted(name)},"
            raise Unreadable(f"{where} has {doubt}") from None
    values = zip(*columns.values(), strict=True)
    return rawjson.dump([dict(zip(columns, row, strict=True)) for row in values])


def has_columns(text: str) -> bool:
    return "\n" in text.strip() and bool(_separator(text, ""))


def _separator(text: str, usual: str) -> str:
    """The one in the first line that every row agrees with. A title may have none, or another."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", text).split("\n") if line.strip()] or [""]
    first = lines[0]
    if "\t" in first:  # nobody types a tab into a column's name
        return "\t"
    own = sorted(filter(first.count, ",;"), key=first.count, reverse=True)
    own = own or [*filter(first.count, "|")]
    if usual == "\t":
        own = [*filter(lines[-1].count, own)]
    below = [
        mark
        for mark in (usual if usual == "\t" else _SEPARATORS)
        if mark not in own and lines[2:] and mark in lines[-2] and mark in lines[-1]
    ]
    fitting = [mark for mark in own if (own + below)[1:] and _fits(text, mark)]
    if fitting[1:]:
        raise Unreadable(
            'may be separated by "," or by ";". Add a first line that says which: sep=, or sep=;'
        )
    fitting = fitting or [mark for mark in below if _fits(text, mark)]
    return [*fitting, *own, *below, usual][0]


def _fits(text: str, separator: str) -> bool:
    with suppress(Unreadable):
        return bool(_rows(text, separator))
    return False


def split(text: str, separator: str, *, strict: bool = True, quotes: bool = True) -> list[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, strict=strict, quoting=quoting)
    rows: list[Row] = []
    line = 1
    try:
        for cells in reader:
            rows.append(Row(line, cells, after_blank=bool(rows) and not rows[-1].filled))
            line = reader.line_num + 1
    except csv.Error:
        if separator == "\t" and quotes:  # many programs that write tabs never quote a cell
            return split(text, separator, quotes=False)
        raise Unreadable(
            f'line {line} has a quote that is not closed at the end of its cell. Write a " inside '
            'quotes as ""'
        ) from None
    return rows


def _unpadded(text: str, separator: str) -> str:
    """Without the spaces around each cell, since `csv` can't tell them from those in quotes."""
    ends = rf"{re.escape(separator)}\n"
    cell = rf'[^\S{ends}]*+"(?:[^"]++|"")*+"[^\S{ends}]*+(?![^{ends}])|[^{ends}]+'
    text = text.replace("\n\ufeff", "\n")  # where two files were joined
    return re.sub(cell, lambda found: found[0].strip(), text)


def _rows(text: str, separator: str) -> list[Row]:
    """The header and then the rows, none of them blank, and all as wide as the header."""
    rows = [row for row in split(_unpadded(text, separator), separator) if row.filled]
    if not rows:
        raise Unreadable("is empty. Its first line must name the columns")
    header, *rows = rows[_title_lines(rows) :]
    if rows and all(map(_RULE.fullmatch, rows[0].filled.values())):
        del rows[0]
    named = header.filled
    for row in rows:
        if len(row.cells) <= max(named) or row.filled.keys() - named.keys():
            raise Unreadable(_misfit(header, row, separator))
        row.cells += [""] * (len(header.cells) - len(row.cells))
    return [header, *rows]


def _title_lines(rows: list[Row]) -> int:
    """How many are above the header. None is dropped unless a later line is plainly the header."""
    used = {place for row in rows[1:] for place in row.filled}
    for index, row in enumerate(rows[:_TITLE_LINES]):
        if row.filled.keys() >= used:
            most = 2 if row.after_blank else 1  # "Exported,2026-06-02" is not part of a table
            titles = index == 1 or all(len(above.filled) <= most for above in rows[:index])
            below = rows[index + 1 :]
            plain = below and _is_words(row) and (row.after_blank or _heads_figures(row, below))
            return index if titles and plain else 0
    return 0


def _is_words(row: Row) -> bool:
    return not any(_FIGURE.fullmatch(c) or _DATUM.fullmatch(c) for c in row.filled.values())


def _heads_figures(row: Row, below: list[Row]) -> bool:
    """Whether it has something at the top of a column that is otherwise all numbers."""
    columns = (
        [cell for other in below for cell in other.cells[place : place + 1] if cell]
        for place in row.filled
    )
    return any(column and all(map(_FIGURE.fullmatch, column)) for column in columns)


def _misfit(header: Row, row: Row, separator: str) -> str:
    mark = "a tab" if separator == "\t" else quoted(separator)
    quote = f"quotes around a cell that holds {mark} or a line break"
    cells = f"line {row.line} has {len(row.cells)} cell{'s' * (len(row.cells) > 1)}"
    if len(header.filled) == 1 and 0 in header.filled:
        return (
            f"line {header.line} has only {quoted(header.first)}, and {cells}. If line "
            f"{header.line} is a title, delete it. If not, name every column, and put {quote}"
        )
    for place, cell in row.filled.items():
        if place < len(header.cells) and place not in header.filled:
            return (
                f"has no name for column {place + 1}, where line {row.line} has {quoted(cell)}. "
                f"Name it in line {header.line}, or delete any lines above the names"
            )
    if len(row.cells) < len(header.cells):
        return f"{cells}, and the header has {len(header.cells)}. Add its blank cells, or delete it"
    return f"{cells}, and the header has {len(header.cells)}. Put {quote}"


def _refuse_what_is_no_data(header: Row, rows: list[Row]) -> None:
    """Each of these would be paid for as a row, and might turn a column of numbers into text."""

    def doubt(row: Row, what: str, fix: str = "Delete it") -> Unreadable:
        return Unreadable(f"line {row.line} has {quoted(row.first)}, so it may be {what}. {fix}")

    top, last, move = rows[0], rows[-1], "Delete it or, if it is data, move it among the others"
    for row in rows:
        if row.cells == header.cells:
            raise doubt(row, "a second header")
    for index, row in enumerate(rows[:_TITLE_LINES]):
        names = row.after_blank and len(row.filled) == len(header.filled) and _is_words(row)
        if names and _heads_figures(row, rows[index + 1 :]):
            raise doubt(row, "a second header", "Delete all above it, or only the blank line")
    if rows[1:] and not top.cells[0] and _is_words(top) and _heads_figures(top, rows[1:]):
        raise doubt(top, "a row of units", move)
    if rows[1:] and _TOTAL.fullmatch(last.first) and not _is_words(last):
        raise doubt(last, "a total", move)
    if last.after_blank and len(last.filled) == 1:
        raise doubt(last, "a note", "Delete it or, if it is data, the blank line above it")


def _places(header: Row) -> dict[str, int]:
    """Each column's place. A spreadsheet saves empty columns too, and those are left out."""
    names = {place: name.strip() for place, name in header.filled.items()}
    if any(map(_DATUM.fullmatch, names.values())) or all(map(_FIGURE.fullmatch, names.values())):
        raise Unreadable("starts with data. Add a first line that names the columns")
    for name, count in Counter(map(unguarded, names.values())).items():
        if count > 1:
            raise Unreadable(f"has {count} columns named {quoted(name)}. Give each its own name")
    return {unguarded(name): place for place, name in names.items()}


def read_data(text: str, name: str) -> Json:
    """A file's JSON value, or its rows. Where the name doesn't say which, the text does."""
    suffix = PurePath(name).suffix.lower()
    first = text.lstrip().partition("\n")[0]
    if not first:
        raise Unreadable("is empty")
    try:
        whole = parse_json(text)
    except Unreadable:
        if suffix == ".json" or first.startswith("```"):
            raise
        if suffix in LINES or _is_container(first):
            return _lines(text)
        if suffix in TABLES or (first[0] not in "[{" and has_columns(text)):
            return read_table(text, suffix)
        raise
    if suffix in LINES and whole.kind != "array":
        return rawjson.dump([whole])
    return read_table(text, suffix) if suffix in TABLES and whole[:1] not in b"[{" else whole


def _is_container(line: str) -> bool:
    with suppress(Unreadable):
        return parse_json(line).kind in ("object", "array")
    return False


def _lines(text: str) -> Json:
    values = []
    for number, line in enumerate(text.split("\n"), start=1):  # a string may hold U+2028
        try:
            values += [parse_json(line)] if line.strip() else []
        except Unreadable as error:
            raise Unreadable(f"line {number} {str(error).replace('line 1 ', '')}") from None
    return rawjson.dump(values)
