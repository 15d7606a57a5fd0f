"""A batch's rows, as the sale finds them and as the bucket keeps them."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from pipeline_core.batches.recipe import Recipe
from pipeline_core.language.script import Script
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import Rejection
from pipeline_core.protocol.rawjson import Json

PIECE_ROWS = 200
_CHECKED_ONE_BY_ONE = 500  # after which a row that is shaped like a good one is left for its turn
MOST_CHECKED = 2000
_MOST_CHECKED_BYTES = 16_000_000
_TEXT, _DIGITS = re.compile(rb'"(?:[^"\\]++|\\.)*+"(:?)'), re.compile(rb"[0-9]+")


@dataclass
class Row:
    fields: Json
    same_as: int | None = None  # an equal row that comes before it
    copies: int = 1  # itself, and the equal rows after it
    error: str | None = None  # why it is sure to fail
    error_code: str | None = None
    # Its tasks in the batches that this one resumes, oldest first. Any may never have been made.
    earlier: list[str] = field(default_factory=list)
    done_if: list[str] = field(default_factory=list)  # those that ran the same steps on it

    @property
    def has_a_turn(self) -> bool:
        return self.same_as is None and self.error is None

    @classmethod
    def read(cls, stored: Json) -> Self:
        about, fields = rawjson.children(stored)
        return cls(fields, **json.loads(about))

    @property
    def document(self) -> list[object]:
        blank = vars(Row(self.fields))
        return [{name: v for name, v in vars(self).items() if v != blank[name]}, self.fields]


def row_id(batch_id: str, index: int) -> str:
    """It follows from the batch, so a row's task is made once however often that is tried."""
    return str(uuid.UUID(bytes=hashlib.sha256(f"{batch_id}/{index}".encode()).digest()[:16]))


def piece_key(batch_id: str, number: int) -> str:
    return f"{batch_id}/rows/{number}.json"


def pieces(rows: list[Row]) -> Iterator[Json]:
    for start in range(0, len(rows), PIECE_ROWS):
        yield rawjson.dump([row.document for row in rows[start : start + PIECE_ROWS]])


def with_equals_marked(values: Iterable[Json]) -> list[Row]:
    rows: list[Row] = []
    first: dict[bytes, int] = {}
    for index, value in enumerate(values):
        original = first.setdefault(rawjson.canonical(value), index)
        rows.append(Row(value, same_as=None if original == index else original))
        rows[original].copies += original != index
    return rows


def most_checked(payload: Json) -> int:
    """How many rows one request has time for. Each check reads the whole payload."""
    return min(MOST_CHECKED, _MOST_CHECKED_BYTES // len(payload))


def check_rows(rows: list[Row], recipe: Recipe) -> Iterator[tuple[int, Script | None]]:
    """Mark those that are sure to fail, and give the others' indexes and scripts.

    One without a script is left to be checked at its turn, and costs nothing either if it fails.
    """
    good: set[bytes] = set()
    checked, most = 0, most_checked(recipe.script.start.payload)
    for index, row in enumerate(rows):
        if not row.has_a_turn:
            continue
        shape = _shape(row.fields)
        familiar = checked >= _CHECKED_ONE_BY_ONE and shape in good and not recipe.counts_by_row
        if familiar or checked >= most:
            yield index, None
            continue
        checked += 1
        try:
            yield index, recipe.script_for(row.fields)
            good.add(shape)
        except Rejection as refusal:
            row.error, row.error_code = str(refusal), refusal.code


def _shape(fields: Json) -> bytes:
    """Its names, and its values' kinds."""

    def blanked(text: re.Match[bytes]) -> bytes:
        return text[0] if text[1] else b'"x"' if text[0].strip(b'" ') else b'""'

    return _DIGITS.sub(b"0", _TEXT.sub(blanked, fields))
