"""From JSON, JSON Lines, CSV or TSV to one JSON value."""

from contextlib import suppress
from pathlib import PurePath

from distill_pipeline.cli.tables import TABLES, has_columns, read_table
from distill_pipeline.files import Unreadable, parse_json
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json

LINES = (".jsonl", ".ndjson")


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
