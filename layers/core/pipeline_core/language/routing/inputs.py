"""Fitting a value to an input's declared type, so that an agent is not paid to refuse it."""

import re
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal

from pipeline_core.language.entries import Input, Source
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json

# Bounded, so that no spelling of a number is costly to work with.
_NUMBER = re.compile(r"-?[0-9]{1,80}(\.[0-9]{1,80})?([eE][-+]?[0-9]{1,2})?")


class Unfit(ValueError):
    """The message continues a sentence: "The field ..."."""


def convert(value: Json, source: Source) -> Json | None:
    """Apply a mapping's conversion. None if the value is not of a kind to convert."""
    if source.equals is not None:
        expected = rawjson.dump(source.equals)
        return rawjson.dump(rawjson.canonical(value) == rawjson.canonical(expected))
    if source.convert is None:
        return value
    if (number := _number(value)) is None:
        return None
    if source.convert == "round":
        return rawjson.dump(_round(number))
    return rawjson.dump(str(_round(number * 1_000_000)))


def fit(value: Json, spec: Input) -> Json:
    value = _typed(value, spec)
    return _choice(value, spec.enum) if spec.enum else value


def is_true(value: Json) -> bool:
    """Whether this is true, 1, or either of them as a string."""
    return _spelling(value).lower() == "true" or _number(value) == 1


def _typed(value: Json, spec: Input) -> Json:
    match spec.type:
        case "any":
            return value
        case "string":
            return _string(value, spec)
        case "digits":
            return _digits(value, spec)
        case "base_units":
            # A float prints as 20000.0, but "5.00" is a sum of money.
            if not re.fullmatch(r"[0-9]{1,78}(\.0)?", _spelling(value)):
                raise Unfit('must be a whole number of base units, such as "20000" for 0.02 USDC')
            return _digits(value, spec)
        case "integer" | "number":
            return _numeric(value, spec)
        case "boolean":
            word = _spelling(value).lower()
            if word not in ("true", "false"):
                raise Unfit("must be true or false")
            return Json(word.encode())
        case "object":
            if value.kind != "object":
                raise Unfit("must be an object")
            return value
        case "array":
            return _array(value, spec)
        case "rows":
            return _array(value.fields.get("data", value), spec)


def _string(value: Json, spec: Input) -> Json:
    if value.kind == "number":
        return rawjson.dump(value.decode())
    if value.kind != "string":
        raise Unfit("must be a string")
    if spec.required and not _spelling(value):
        raise Unfit("must not be blank")
    if spec.cut_at is not None:
        _check_cut(rawjson.text_of(value) or "", spec.cut_at)
    return value


def _check_cut(text: str, units: int) -> None:
    """JavaScript cuts text by UTF-16 units, and half of a pair of them can't be encoded."""
    used = 0
    for position, character in enumerate(text, start=1):
        if used == units:
            return
        if "\ud800" <= character <= "\udfff":
            raise Unfit(f"has half of a character (a lone surrogate) at position {position}")
        used += 2 if character > "\uffff" else 1
        if used > units:
            raise Unfit(
                f"has an emoji or other wide character at position {position}, which would be cut "
                f"in half, as the agent keeps {units} UTF-16 units; move or remove it"
            )


def _choice(value: Json, choices: Sequence[str | int]) -> Json:
    spelling = _spelling(value)
    matches = [choice for choice in choices if str(choice) == spelling]
    if not matches:
        loose = _loosely(spelling)
        matches = [c for c in choices if isinstance(c, str) and _loosely(c) == loose]
    if len(matches) != 1:
        raise Unfit(f"must be one of: {', '.join(map(str, choices))}")
    return rawjson.dump(matches[0])


def _loosely(text: str) -> str:
    """Without letter case, or whatever separates its words."""
    return re.sub(r"(?<=\w)[\s_-]+", "", text).casefold()


def _digits(value: Json, spec: Input) -> Json:
    digits = re.fullmatch(r"([0-9]{1,78})(\.0+)?", _spelling(value))
    if not digits:
        raise Unfit('must be numeric, such as "6482"')
    _check_range(Decimal(digits[1]), spec)
    return rawjson.dump(digits[1])


def _numeric(value: Json, spec: Input) -> Json:
    whole = spec.type == "integer"
    number = _number(value)
    if number is None or (whole and number != int(number)):
        raise Unfit("must be a whole number" if whole else "must be a number")
    _check_range(number, spec)
    if whole:
        return rawjson.dump(int(number))
    return value if value.kind == "number" else Json(str(number).encode())


def _check_range(number: Decimal, spec: Input) -> None:
    if spec.minimum is not None and number < spec.minimum:
        raise Unfit(f"must be at least {spec.minimum}")
    if spec.maximum is not None and number > spec.maximum:
        raise Unfit(f"must be at most {spec.maximum}")


def _array(value: Json, spec: Input) -> Json:
    noun = "rows" if spec.type == "rows" else "items"
    if value.kind != "array":
        raise Unfit(f"must be an array of {noun}")
    if spec.type == "array" and spec.minimum is None and spec.maximum is None:
        return value
    count = 0
    for count, row in enumerate(rawjson.children(value), start=1):
        if spec.maximum is not None and count > spec.maximum:
            raise Unfit(f"has more than the limit of {spec.maximum:,} {noun}")
        if spec.type == "rows" and row.kind != "object":
            raise Unfit(f"must be an array of objects, and row {count} is not one")
        if count == 1 or spec.columns_of == "each_row":
            _check_columns(row, count, spec)
    if spec.minimum is not None and count < spec.minimum:
        raise Unfit(f"has {count} {noun}, and needs at least {spec.minimum}")
    return value


def _check_columns(row: Json, number: int, spec: Input) -> None:
    least, most = spec.min_columns, spec.max_columns
    if not least and (most is None or row.count(b'":') <= most):  # cheap test first
        return
    flattened = spec.columns_of == "first_row_flattened"
    place = f"in row {number}" + (", counting nested fields" if flattened else "")
    columns = set()
    for name in _flat_names(row) if flattened else row.fields:
        columns.add(name)
        if most is not None and len(columns) > most:
            raise Unfit(f"has more than the limit of {most} columns {place}")
    if least and len(columns) < least:
        raise Unfit(f"has {len(columns)} columns {place}, and needs at least {least}")


def _flat_names(row: Json, prefix: str = "") -> Iterator[str]:
    """{"a": {"b": 1}} has the one column a_b. An array is one column, and {} is none."""
    for key, value in row.fields.items():
        name = f"{prefix}_{key}" if prefix else key
        if value.kind == "object":
            yield from _flat_names(value, name)
        else:
            yield name


def _spelling(value: Json) -> str:
    text = rawjson.text_of(value)
    return value.decode() if text is None else text.strip()


def _number(value: Json) -> Decimal | None:
    spelling = _spelling(value)
    return Decimal(spelling) if _NUMBER.fullmatch(spelling) else None


def _round(number: Decimal) -> int:
    return int(number.to_integral_value(ROUND_HALF_UP))
