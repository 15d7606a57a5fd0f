"""Callers' and agents' JSON, carried as text.

Parsing into Python values would round floats, choke on very long integers and multiply the memory
that a large document takes. So a document is checked once on the way in, and after that it is only
sliced and spliced.
"""

import json
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal, NoReturn

from pipeline_core.protocol import limits

Kind = Literal["object", "array", "string", "boolean", "null", "number"]

_KINDS: dict[bytes, Kind] = {
    b"{": "object",
    b"[": "array",
    b'"': "string",
    b"t": "boolean",
    b"f": "boolean",
    b"n": "null",
}
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
_NO_WHITESPACE = str.maketrans("", "", " \t\r\n")
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


class Json(bytes):
    """One valid JSON value in UTF-8, with no whitespace between its tokens.

    It remembers where its parts are, so a hundred pointers into it cost no more than one.
    """

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self[:1], "number")

    @cached_property
    def fields(self) -> Mapping[str, "Json"]:
        """An object's fields. Any other value has none."""
        return dict(_members(self)) if self.kind == "object" else {}

    def without(self, names: Set[str]) -> "Json":
        if not names or names.isdisjoint(self.fields):
            return self
        if (key := frozenset(names)) not in self._trimmed:
            kept = {name: item for name, item in self.fields.items() if name not in key}
            self._trimmed[key] = dump(kept)
            self._trimmed[key].fields = kept  # which saves parsing it
        return self._trimmed[key]

    @cached_property
    def _trimmed(self) -> dict[frozenset[str], "Json"]:
        return {}

    @cached_property
    def canonical_items(self) -> Set[bytes]:
        return {canonical(item) for item in children(self)}

    def item(self, token: str) -> "Json | None":
        offsets, taken = self._items
        index = int(token) if _ARRAY_INDEX.fullmatch(token) else len(offsets)
        if index not in taken and index + 1 < len(offsets):
            taken[index] = Json(self[offsets[index] + 1 : offsets[index + 1]])
        return taken.get(index)

    @cached_property
    def _items(self) -> tuple[Sequence[int], dict[int, "Json"]]:
        return array("L", _separators(self)), {}


class InvalidJson(ValueError):
    """The message continues a sentence: "The body ..."."""


def _refuse_constant(name: str) -> NoReturn:
    raise InvalidJson(f"is not valid JSON: {name} is not a JSON value")


# Checks the grammar and finds where a value ends, keeping next to nothing of it.
_SCANNER = json.JSONDecoder(
    parse_int=len, parse_float=len, object_pairs_hook=len, parse_constant=_refuse_constant
)
_DECODE = _SCANNER.raw_decode
_ENCODE = json.JSONEncoder(ensure_ascii=False).encode


def parse(data: bytes, *, nesting: int = limits.NESTING) -> Json:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidJson(f"is not UTF-8 text (byte {error.start})") from None
    # With escapes masked, quotes alternate: even pieces are structure, odd ones are strings.
    pieces = text.replace("\\\\", "\0").replace('\\"', "\1").split('"')
    structure = '"'.join(pieces[::2])
    # Depth comes first: eth-account lifts the recursion limit, so the parser could crash.
    changes = filter(None, map(_DEPTH_CHANGE.get, structure))
    if any(map(nesting.__lt__, accumulate(changes))):
        raise InvalidJson(f"is nested deeper than the limit of {limits.NESTING} levels")
    try:
        _SCANNER.decode(text)
    except json.JSONDecodeError as error:
        raise InvalidJson(f"is not valid JSON: {error}") from None
    pieces[::2] = structure.translate(_NO_WHITESPACE).split('"')
    return Json('"'.join(pieces).replace("\1", '\\"').replace("\0", "\\\\").encode())


def children(container: Json) -> Iterator[Json]:
    """An array's items, or an object's keys and values in turn."""
    return (Json(container[a + 1 : b]) for a, b in pairwise(_separators(container)))


def _separators(container: Json) -> Iterator[int]:
    """The offsets of a container's opening bracket, and of what follows each of its children."""
    text = container.decode("latin-1")  # one character per byte, so the offsets carry over
    yield (at := 0)
    while at < len(text) - 2:
        yield (at := _DECODE(text, at + 1)[1])


def _members(container: Json) -> Iterator[tuple[str, Json]]:
    """An object's names and values. There may be very many, so a plain name is read only once."""
    text, end, last = container.decode("latin-1"), 0, len(container) - 2
    while end < last:
        name, colon = _DECODE(text, end + 1)
        if not name.isascii():  # so Latin-1 may have misread it
            name = _DECODE(container[end + 1 : colon].decode())[0]
        end = _DECODE(text, colon + 1)[1]
        yield name, Json(container[colon + 1 : end])


def merge(objects: Iterable[Json]) -> dict[str, Json]:
    """The fields of them all. A later one wins."""
    return {name: value for one in objects for name, value in one.fields.items()}


def tokens(pointer: str) -> list[str]:
    """Split a JSON Pointer (RFC 6901)."""
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def pointer(*path: str) -> str:
    return "".join("/" + token.replace("~", "~0").replace("/", "~1") for token in path)


def find(value: Json | None, path: list[str]) -> Json | None:
    for token in path:
        if value is None:
            break
        value = value.item(token) if value.kind == "array" else value.fields.get(token)
    return value


def text_of(value: Json | None) -> str | None:
    return json.loads(value) if value is not None and value.kind == "string" else None


def dump(value: Any) -> Json:
    """Encode Python values, splicing in any `Json` among them as it is."""
    out = bytearray()
    _write(value, out)
    return Json(out)


def _write(value: Any, out: bytearray) -> None:
    if isinstance(value, Json):
        out += value
    elif isinstance(value, Mapping) and value:
        for position, (key, item) in enumerate(value.items()):
            out += b"%s%s:" % (b"," if position else b"{", _scalar(key))
            _write(item, out)
        out += b"}"
    elif isinstance(value, list) and value:
        for position, item in enumerate(value):
            out += b"," if position else b"["
            _write(item, out)
        out += b"]"
    else:
        out += _scalar(value)


def _scalar(value: Any) -> bytes:
    # UTF-8 has no form for half a surrogate pair; this error handler writes JSON's escape for it.
    return _ENCODE(value).encode(errors="backslashreplace")


def canonical(value: Json) -> bytes:
    """The same bytes for the same value, however its keys were ordered or its text escaped."""
    mark = "\0{}".format
    return json.dumps(json.loads(value, parse_int=mark, parse_float=mark), sort_keys=True).encode()
