"""The columns that a workflow reads and a batch's rows lack."""

import difflib
import re
import unicodedata
from collections.abc import Iterator

from pipeline_core.batches.recipe import Recipe
from pipeline_core.batches.rows import Row
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import bad_request, one_line, quoted
from pipeline_core.protocol.rawjson import Json


def missing_columns(recipe: Recipe, rows: list[Row], *, fatal: bool) -> Iterator[str]:
    """Warnings of what the workflow reads and no row has. A near miss is a mistake."""
    script = recipe.script
    columns = dict.fromkeys(name for row in rows for name in row.fields.fields)
    for name in _columns_read(recipe):
        if name in columns or name in script.start.payload.fields:
            continue
        near = [column for column in columns if _loosely(column) == _loosely(name)]
        problem = f"The workflow reads the column {quoted(name)}, and no row has it."
        if near or fatal:
            loose = {_loosely(column): column for column in columns}
            close = near or [loose[c] for c in difflib.get_close_matches(_loosely(name), loose, 1)]
            hint = f"The nearest is {quoted(close[0])}" if close else "The rows have "
            hint += "" if close else one_line(", ".join(map(quoted, columns)), 200)
            hint += ", which differs in letter case or spacing" if near else ""
            raise bad_request("missing_column", f"{problem} {hint}. Rename one of them.")
        yield problem


def _columns_read(recipe: Recipe) -> list[str]:
    """A private workflow's are those that its inputs require."""
    script = recipe.script
    if recipe.edition and not recipe.edition.public:
        required = rawjson.find(recipe.inputs, ["required"])
        return [rawjson.text_of(name) or "" for name in rawjson.children(required or Json(b"[]"))]
    steps = [script.compiled(index) for index in range(len(script.steps))]
    # What an input needs comes before what only a condition asks about.
    paths = [
        path for step in steps for path in step.paths(t for t in step.all if t not in step.opening)
    ]
    paths += (path for step in steps for path in step.paths(step.opening))
    if output := script.output():
        paths += sorted(output.references)
    return list(dict.fromkeys(path[1] for path in paths if path[0] == "payload" and path[1:]))


def _loosely(name: str) -> str:
    """A spreadsheet's first column may begin with a byte order mark."""
    return re.sub(r"[\s\ufeff_-]+", "", unicodedata.normalize("NFKC", name)).casefold()
