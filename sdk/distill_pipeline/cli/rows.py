"""From CSV, TSV and JSON Lines, as people's programs save them, to a JSON array."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from pathlib import PurePath
from typing import Literal

from distill_pipeline.cli.cells import Ambiguous, read_column, unguarded
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.rawjson import InvalidJson, Json

TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
LINES = (".jsonl", ".ndjson")

_SEPARATORS = "\t,;"
_DECLARED = re.compile(r'"?sep=(?P<separator>[^"\n])"?[,;\t ]*(?=\n|$)', re.IGNORECASE)
_DATUM = re.compile(r"0x[0-9a-fA-F]{8,}|https?://\S+")
_FIGURE = re.compile(r"-?[0-9.]+")

Records = list[tuple[int, list[str]]]  # each with the line that it starts on


class InvalidRows(ValueError):
    """The message continues a sentence: "rows.csv ..."."""


def read_data(text: str, name: str) -> Json:
    """A file's JSON value, or its rows. Where the name doesn't say which, the text does."""
    suffix = PurePath(name).suffix.lower()
    try:
        whole = rawjson.parse(text.encode())
    except InvalidJson as error:
        first = text.lstrip().partition("\n")[0]
        if suffix in LINES or (suffix != ".json" and _is_container(first)):
            return _lines(text)
        tabular = first[:1] not in "[{" and "\n" in text.strip() and set(first) & set(_SEPARATORS)
        if suffix in TABLES or (suffix != ".json" and tabular):
            return _table(text, suffix)
        raise InvalidRows(str(error)) from None
    if suffix in LINES and whole.kind != "array":
        return rawjson.dump([whole])
    return _table(text, suffix) if suffix in TABLES and whole[:1] not in b"[{" else whole


def _is_container(line: str) -> bool:
    with suppress(InvalidJson):
        return rawjson.parse(line.encode()).kind in ("object", "array")
    return False


def _lines(text: str) -> Json:
    values = []
    for number, line in enumerate(text.split("\n"), start=1):  # a string may hold U+2028
        try:
            values += [rawjson.parse(line.encode())] if line.strip() else []
        except InvalidJson as error:
            raise InvalidRows(f"line {number} {str(error).replace('line 1 ', '')}") from None
    return rawjson.dump(values)


def _table(text: str, suffix: str) -> Json:
    if "\0" in text:
        raise InvalidRows("has NUL characters, so it is not UTF-8 text. Save it as CSV UTF-8")
    if declared := _DECLARED.match(text):
        separator, text = declared["separator"], text[declared.end() :]
    else:
        separator = _separator(text, TABLES.get(suffix, ","))
    (_, header), *records = _records(text, separator)
    columns = {}
    for name, place in _names(header, records).items():
        try:
            columns[name] = read_column([cells[place] for _, cells in records], separator == ";")
        except Ambiguous as doubt:
            where = f"line {records[doubt.index][0]}, column {quoted(name)},"
            raise InvalidRows(f"{where} has {doubt}") from None
    rows = zip(*columns.values(), strict=True)
    return rawjson.dump([dict(zip(columns, row, strict=True)) for row in rows])


def _separator(text: str, usual: str) -> str:
    """The one in the header. If it has several, the one that every row agrees with."""
    header = re.sub(r'"[^"]*"', "", text).lstrip("\n ").partition("\n")[0]
    found = sorted((mark for mark in _SEPARATORS if mark in header), key=header.count, reverse=True)
    if "\t" in found or usual == "\t":  # nobody types a tab into a column's name
        return "\t"
    fitting = [mark for mark in found if found[1:] and _fits(text, mark)]
    if fitting[1:]:
        raise InvalidRows(
            'may be separated by "," or by ";". Add a first line that says which: sep=, or sep=;'
        )
    return [*fitting, *found, usual][0]


def _fits(text: str, separator: str) -> bool:
    with suppress(InvalidRows):
        return bool(_records(text, separator))
    return False


def split(text: str, separator: str, *, strict: bool = True, quotes: bool = True) -> Records:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, strict=strict, quoting=quoting)
    records, line = [], 1
    try:
        for cells in reader:
            records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        if separator == "\t" and quotes:  # many programs that write tabs never quote a cell
            return split(text, separator, quotes=False)
        raise InvalidRows(
            f'line {line} has a quote that is not closed at the end of its cell. Write a " inside '
            'quotes as ""'
        ) from None
    return records


def _records(text: str, separator: str) -> Records:
    """The header and then the rows, none of them blank, and all as wide as the header."""
    records = [(line, cells) for line, cells in split(text, separator) if "".join(cells).strip()]
    if not records:
        raise InvalidRows("is empty. Its first line must name the columns")
    header = records[0][1]
    named = max(place for place, name in enumerate(header, start=1) if name.strip())
    for line, cells in records:
        if len(cells) < named or "".join(cells[len(header) :]).strip():
            raise InvalidRows(
                f"line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, and the header has "
                f"{len(header)}. Put quotes around a cell that holds {quoted(separator)} or a "
                "line break"
            )
        cells += [""] * (len(header) - len(cells))
    return records


def _names(header: list[str], records: Records) -> dict[str, int]:
    """Each column's place. A spreadsheet saves empty columns too, and those are left out."""
    names = [name.strip() for name in header]
    for place, name in enumerate(names):
        if not name and any(cells[place].strip() for _, cells in records):
            raise InvalidRows(f"has no name for column {place + 1}. Name it, or delete it")
    given = [name for name in names if name]
    if any(map(_DATUM.fullmatch, given)) or all(map(_FIGURE.fullmatch, given)):
        raise InvalidRows("starts with data. Add a first line that names the columns")
    places = {unguarded(name): place for place, name in enumerate(names) if name}
    for name, count in Counter(map(unguarded, given)).items():
        if count > 1:
            raise InvalidRows(f"has {count} columns named {quoted(name)}. Give each its own name")
    return places
