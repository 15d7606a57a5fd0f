"""Reading JSON that may have any shape."""

import json
import math
import re
from typing import Any

from distill_pipeline.files import decode
from pipeline_core.protocol.errors import one_line

_DEPTH = 40
_TO_A_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)


class LeftOut(Exception):
    """The message continues a sentence: "The listing ..."."""


def parse(data: bytes) -> Any:
    """What no program could use becomes null, so that it spoils no other entry."""
    return json.loads(
        _shallow(decode(data)),
        strict=False,
        parse_constant=lambda _: None,
        parse_int=lambda digits: int(digits) if len(digits) <= 80 else None,
        parse_float=lambda digits: float(digits) if math.isfinite(float(digits)) else None,
    )


def _shallow(text: str) -> str:
    kept, start, place, depth = [], 0, 0, 0
    while bracket := _TO_A_BRACKET.match(text, place):
        place, opens = bracket.end(), bracket[1] in "[{"
        if opens and depth == _DEPTH:
            kept += [text[start : place - 1], "null"]
        depth += 1 if opens else -1
        if not opens and depth == _DEPTH:
            start = place
    return "".join(kept) + (text[start:] if depth <= _DEPTH else "")


def at(document: Any, *path: str) -> dict[str, Any]:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def first_text(*values: Any) -> str:
    return next((value.strip() for value in values if isinstance(value, str) and value.strip()), "")


def prose(*values: Any, length: int = 300) -> str:
    return one_line(first_text(*values), length)


def is_name(name: Any) -> bool:
    return isinstance(name, str) and 0 < len(name) <= 100 and name.isprintable()
