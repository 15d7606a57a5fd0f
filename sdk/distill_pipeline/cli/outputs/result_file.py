"""--output: a task's result as JSON, as rows, or as the file that a seller returned."""

import base64
import csv
import errno
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from distill_pipeline.cli.inputs.cells import guarded, is_plain_number
from distill_pipeline.cli.inputs.rows import LINES, TABLES, split
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json

_TEXTS = (".txt", ".md", ".html", ".xml", ".log", ".svg")
_TEXT_TABLES = ("text/csv", "application/csv", "text/tab-separated-values", "text/plain")


def writable(name: str | None) -> Path | None:
    """Checked before anything is paid. A file that is there is left as it is."""
    if name is None:
        return None
    if name.strip() in ("", "-") or name.endswith(("/", os.sep)):
        raise ValueError("--output takes a file's name. For standard output, use --json.")
    try:
        path = Path(name).expanduser()
        if not path.exists():
            path.touch()
            path.resolve().unlink()
        elif not path.is_fifo():  # whose reader would take this for the end
            path.open("ab").close()
    except OSError as error:
        raise ValueError(f"{name} can't be written: {error.strerror}.") from None
    except RuntimeError:
        raise ValueError(f"{name} can't be written: there is no such home folder.") from None
    return path


def save(result: Json, path: Path) -> str:
    """Returns what to tell the person. What `path` can't hold goes beside it, as JSON."""
    suffix = path.suffix.lower()
    if (content := _whole(result, suffix)) is not None:
        write_whole(path, content)
        return f"Saved {path}"
    inner = [(name, value) for name, value in result.fields.items() if _has_objects(value)]
    if len(inner) == 1 and (content := _rows(inner[0][1], suffix)) is not None:
        write_whole(path, content)
        if len(result.fields) == 1:
            return f"Saved {path}"
        return f'Saved "{inner[0][0]}" in {path}, and the whole result in {_beside(path, result)}'
    return f"The result doesn't suit a {suffix} file, so it is saved in {_beside(path, result)}"


def write_whole(path: Path, content: bytes) -> None:
    """A file is replaced in one step, so that no reader and no crash finds half of it."""
    target = path.resolve()  # so that a link stays one
    if (path.exists() and not path.is_file()) or not os.access(target.parent, os.W_OK):
        path.write_bytes(content)  # a pipe, or a file in a folder that we can't add to
        return
    draft = target.with_name(f".pipeline-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            path.write_bytes(content)  # it is mounted into a container by itself
    finally:
        draft.unlink(missing_ok=True)


def _whole(result: Json, suffix: str) -> bytes | None:
    if suffix == ".json":
        return result + b"\n"
    if file := _file_in(result):
        return _guarded_file(*file, TABLES[suffix]) if suffix in TABLES else file[1]
    if (text := rawjson.text_of(result)) is not None and suffix in _TEXTS:
        return _encoded(text)
    return result + b"\n" if suffix in ("", ".txt") else _rows(result, suffix)


def _file_in(result: Json) -> tuple[str, bytes] | None:
    """The content type and the bytes, if a seller answered with something other than JSON."""
    fields = result.fields
    if (kind := rawjson.text_of(fields.get("content_type"))) is None:
        return None
    text = rawjson.text_of(fields.get("text", fields.get("base64")))
    if text is not None and fields.keys() == {"content_type", "text"}:
        return kind, _encoded(text)
    if text is not None and fields.keys() == {"content_type", "size", "base64"}:
        with suppress(ValueError):
            return kind, base64.b64decode(text, validate=True)
    return None


def _guarded_file(kind: str, content: bytes, usual: str) -> bytes | None:
    """A seller's own table is written again, so that a spreadsheet splits and reads it as meant."""
    if kind not in _TEXT_TABLES:
        return None
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    separator = max(usual + ",;\t", key=text.partition("\n")[0].count)
    rows = [row.cells for row in split(text, separator, strict=False)]
    safe = [[cell if is_plain_number(cell) else guarded(cell) for cell in row] for row in rows]
    return table_bytes(safe, usual)


def _has_objects(value: Json) -> bool:
    return value.kind == "array" and any(one.kind == "object" for one in rawjson.children(value))


def _rows(result: Json, suffix: str) -> bytes | None:
    if result.kind != "array":
        return None
    items = list(rawjson.children(result))
    if suffix in LINES:
        return b"".join(item + b"\n" for item in items)
    if suffix not in TABLES:
        return None
    kinds = {item.kind for item in items} - {"null"}  # null is an item that failed
    if kinds == {"array"}:
        lists = (rawjson.children(item) if item.kind == "array" else () for item in items)
        return table_bytes(([*map(cell_of, cells)] for cells in lists), TABLES[suffix])
    rows = [item.fields if kinds == {"object"} else {"value": item} for item in items]
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = [[*map(guarded, names)], *([cell_of(row.get(name)) for name in names] for row in rows)]
    return table_bytes(table if names else [], TABLES[suffix])


def cell_of(value: Json | None) -> str:
    if value is None or value.kind == "null":
        return ""
    if value.kind == "string":
        return guarded(json.loads(value))
    text = value.decode()
    return text if value.kind != "number" or is_plain_number(text) else guarded(text)


def table_bytes(rows: Iterable[list[str]], separator: str, *, declared: bool = False) -> bytes:
    """Excel takes a file for UTF-8 only if it starts with a BOM."""
    out = io.StringIO()
    out.write(f"sep={separator}\r\n" if declared else "")
    csv.writer(out, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(rows)
    return _encoded("\ufeff" + out.getvalue())


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # JSON may hold half a surrogate pair


def _beside(path: Path, result: Json) -> Path:
    """Nobody asked for this file, so it replaces none."""
    names = (f"{path.name}{f'.{number}' if number > 1 else ''}.json" for number in count(1))
    other = next(path.with_name(name) for name in names if not os.path.lexists(path.parent / name))
    with other.open("xb") as file:
        file.write(result + b"\n")
    return other
