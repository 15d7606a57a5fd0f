"""JSON as Python values, with `bytes` for numbers: reading and writing them.

Values share their parts, so a small one can stand for an enormous text. Every walk is paid for.
"""

import json
from typing import Any

from pipeline_core.language.templates.budget import Budget, check_size
from pipeline_core.language.templates.failures import TemplateFailure
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.rawjson import Json

TOO_DEEP = f"gives a result nested deeper than the limit of {limits.NESTING} levels."

_KINDS: dict[type, rawjson.Kind] = {
    dict: "object",
    list: "array",
    str: "string",
    bytes: "number",
    bool: "boolean",
    type(None): "null",
}
_CONSTANTS = {None: b"null", True: b"true", False: b"false"}
_DECODE = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode).decode


def load(data: Json) -> Any:
    return _DECODE(data.decode())


def kind(value: Any) -> rawjson.Kind:
    return _KINDS[type(value)]


def with_article(name: str) -> str:
    return name if name == "null" else f"an {name}" if name[0] in "ao" else f"a {name}"


def described(value: Any) -> str:
    return with_article(kind(value))


def quote(text: str, budget: Budget) -> bytes:
    budget.spend(1 + len(text) // 64)
    quoted = json.encoder.encode_basestring(text).encode(errors="backslashreplace")
    budget.read_text(len(quoted) - len(text))
    return quoted


def write(value: Any, budget: Budget, levels: int = limits.NESTING) -> bytes:
    out = bytearray()
    _write(value, out, levels, budget)
    return bytes(out)


def _write(value: Any, out: bytearray, levels: int, budget: Budget) -> None:
    if isinstance(value, str):
        out += quote(value, budget)
    elif isinstance(value, bytes):
        budget.read_text(len(value))
        out += value
    elif not isinstance(value, list | dict):
        out += _CONSTANTS[value]
    elif not levels:
        raise TemplateFailure(TOO_DEEP)
    elif isinstance(value, list):
        budget.spend(2 + len(value))
        out += b"["
        for position, item in enumerate(value):
            out += b"," if position else b""
            _write(item, out, levels - 1, budget)
        out += b"]"
    else:
        budget.spend(2 + len(value))
        out += b"{"
        for position, (key, item) in enumerate(value.items()):
            out += b"%s%s:" % (b"," if position else b"", quote(key, budget))
            _write(item, out, levels - 1, budget)
        out += b"}"
    check_size(len(out))
