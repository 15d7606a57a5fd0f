"""JMESPath's functions and the added ones.

The library's own compute in floats, quote whole values in their errors and count no work.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from pipeline_core.language.templates import comparing, numbers, values
from pipeline_core.language.templates.budget import Budget
from pipeline_core.language.templates.failures import TemplateFailure
from pipeline_core.language.templates.numbers import EXACT
from pipeline_core.protocol import rawjson

Key = Callable[[Any], Any]

ANY = "object array string number boolean null"
NUMBER = "number string"
KEY = "&expression"


@dataclass(frozen=True)
class Function:
    run: Callable[..., Any]
    parameters: Sequence[str]  # the kinds that each one takes
    variadic: bool = False
    passes_null: bool = False  # what follows from a skipped step is null too


def call(name: str, function: Function, arguments: list[Any], budget: Budget) -> Any:
    budget.spend(3 + len(arguments))
    if function.passes_null and None in arguments:
        return None
    for position, argument in enumerate(arguments):
        kinds = function.parameters[0 if function.variadic else position]
        if kinds != KEY and values.kind(argument) not in kinds:
            wanted = " or ".join(map(values.with_article, kinds.split()))
            got = values.described(argument)
            raise TemplateFailure(
                f"needs {wanted} as argument {position + 1} of {name}(), not {got}."
            )
    return function.run(budget, *arguments)


def _amount(budget: Budget, value: Any) -> Decimal:
    amount = numbers.read(value, budget)
    if amount is None:
        detail = f" that is not numeric. {numbers.ADVICE}" if isinstance(value, str) else "."
        got = values.described(value)
        raise TemplateFailure(f"needs a number to compute with, but got {got}{detail}")
    return amount


def _arithmetic(operation: Callable[..., Decimal], budget: Budget, *operands: Any) -> bytes:
    budget.spend(len(operands))
    return numbers.compute(budget, operation, *(_amount(budget, one) for one in operands))


def _filled(budget: Budget, items: list[Any]) -> list[Any]:
    """Without blank text. A null stays, since a total that lacks a failed step's part is wrong."""
    budget.read_text(sum(16 + len(one) for one in items if isinstance(one, str)))
    return [one for one in items if one is None or not numbers.is_blank(one)]


def _sum(budget: Budget, items: list[Any]) -> bytes | None:
    terms = _filled(budget, items)
    return _arithmetic(numbers.total, budget, *terms) if terms or not items else None


def _avg(budget: Budget, items: list[Any]) -> bytes | None:
    terms = _filled(budget, items)
    return _arithmetic(numbers.mean, budget, *terms) if terms else None


def _median(budget: Budget, items: list[Any]) -> bytes | None:
    budget.spend(len(items) * (1 + len(items).bit_length() // 4))
    terms = (one for one in _filled(budget, items) if one is not None)
    ordered = sorted(terms, key=partial(_amount, budget))
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return numbers.to_number(budget, middle[0]) if len(middle) == 1 else _avg(budget, middle)


def _ranks(budget: Budget, items: list[Any], key: Key | None) -> dict[int, Any]:
    """By position, for the items that have one."""
    keys = [key(item) for item in items] if key else items
    ranks = comparing.ranks(keys, budget)
    if keys and all(one is None for one in keys):
        raise TemplateFailure("has only null to order by. Check the field's name.")
    return {at: rank for at, rank in enumerate(ranks) if rank is not None}


def _sort(budget: Budget, items: list[Any], key: Key | None = None) -> list[Any]:
    ranks = _ranks(budget, items, key)
    if 0 < len(ranks) < len(items):  # at either end, it would pass for the least or the most
        raise TemplateFailure(
            "can't sort a blank or null. Filter first, as in [?to_number(price) != `null`] "
            "or [?date > '0000-01']."
        )
    budget.spend(len(items) * len(items).bit_length() // 4)
    return [items[at] for at in sorted(ranks, key=ranks.__getitem__)] or items


def _extreme(
    pick: Callable[..., int], budget: Budget, items: list[Any], key: Key | None = None
) -> Any:
    ranks = _ranks(budget, items, key)
    return items[pick(ranks, key=ranks.get)] if ranks else None


def _search(budget: Budget, text: str, part: str) -> None:
    # At worst, Python tries a short part in full at every position.
    budget.read_text(len(text) * (1 + min(len(part), 100) // 16))


def _contains(budget: Budget, subject: str | list[Any], part: Any) -> bool:
    if isinstance(subject, list):
        return any(comparing.equal(item, part, budget) for item in subject)
    if isinstance(part, bytes):
        part = _to_string(budget, part)
    if not isinstance(part, str):
        return False
    _search(budget, subject, part)
    return part in subject


def _affix(test: Callable[[str, str], bool], budget: Budget, text: str, part: str) -> bool:
    budget.read_text(len(part))
    return test(text, part)


def _join(budget: Budget, separator: str, items: list[Any]) -> str:
    budget.spend(len(items) // 4)
    if others := set(map(values.kind, items)) - {"string"}:
        got = values.with_article(min(others))
        raise TemplateFailure(f"can join only strings, but got {got}. to_string() makes one.")
    budget.make_text(sum(map(len, items)) + len(separator) * max(len(items) - 1, 0))
    return separator.join(items)


def cut(budget: Budget, text: str, separator: str) -> list[str]:
    _search(budget, text, separator)
    budget.make_text(len(text))
    budget.spend(text.count(separator))
    return text.split(separator) if separator else list(text)


def _cut_lines(budget: Budget, text: str, separator: str) -> list[str]:
    if "\n" in separator and "\r" not in separator:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return cut(budget, text, separator)


def _split(budget: Budget, text: str, separator: str) -> list[str]:
    parts = _cut_lines(budget, text, separator)
    return parts[:-1] if separator == "\n" and not parts[-1] else parts


def _replace(budget: Budget, text: str, old: str, new: str) -> str:
    return _join(budget, new, _cut_lines(budget, text, old))


def _slice(budget: Budget, subject: str | list[Any], part: slice) -> str | list[Any]:
    pay = budget.make_text if isinstance(subject, str) else budget.copy_items
    pay(len(range(len(subject))[part]))
    return subject[part]


def _truncate(budget: Budget, subject: str | list[Any], length: Any) -> str | list[Any]:
    most = _amount(budget, length)
    if most < 0 or most != numbers.floor(most):
        raise TemplateFailure("needs a whole number, 0 or more, as the length in truncate().")
    return subject if most >= len(subject) else _slice(budget, subject, slice(int(most)))


def _listed(view: Key, budget: Budget, subject: dict[str, Any]) -> list[Any]:
    budget.spend(len(subject) // 2)
    return list(view(subject))


def _merge(budget: Budget, *objects: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for one in objects:
        budget.spend(len(one) + sum(map(len, one)) // 64)
        merged |= one
    return merged


def _zip(budget: Budget, *arrays: list[Any]) -> list[list[Any]]:
    budget.spend(min(map(len, arrays)) * (1 + len(arrays)))
    return [list(row) for row in zip(*arrays, strict=False)]


def _to_array(_: Budget, value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _to_string(budget: Budget, value: Any) -> str:
    if isinstance(value, str):
        return value
    text = values.write(value, budget)
    budget.make_text(len(text))
    return text.decode()


def _from_json(budget: Budget, text: str) -> Any:
    budget.make_text(len(text))
    data = text.encode(errors="backslashreplace")
    # Checking looks at each character outside a string, and at each quote.
    budget.spend(20 + len(data) // 8 + data.count(b'"') // 4)
    budget.read_json(data, passes=2)
    try:
        return values.load(rawjson.parse(data))
    except rawjson.InvalidJson as error:
        raise TemplateFailure(f"gives from_json() text that {error}.") from None


def _operator(operation: Callable[[Decimal, Decimal], Decimal]) -> Function:
    return Function(partial(_arithmetic, operation), [NUMBER, NUMBER], passes_null=True)


FUNCTIONS = {
    "abs": Function(partial(_arithmetic, EXACT.abs), [NUMBER]),
    "avg": Function(_avg, ["array"]),
    "ceil": Function(partial(_arithmetic, numbers.ceiling), [NUMBER]),
    "contains": Function(_contains, ["array string", ANY]),
    "ends_with": Function(partial(_affix, str.endswith), ["string", "string"]),
    "floor": Function(partial(_arithmetic, numbers.floor), [NUMBER]),
    "join": Function(_join, ["string", "array"]),
    "keys": Function(partial(_listed, dict.keys), ["object"]),
    "length": Function(lambda _, value: b"%d" % len(value), ["array string object"]),
    "map": Function(lambda _, key, items: [key(item) for item in items], [KEY, "array"]),
    "max": Function(partial(_extreme, max), ["array"]),
    "max_by": Function(partial(_extreme, max), ["array", KEY]),
    "merge": Function(_merge, ["object"], variadic=True),
    "min": Function(partial(_extreme, min), ["array"]),
    "min_by": Function(partial(_extreme, min), ["array", KEY]),
    "not_null": Function(
        lambda _, *choices: next((one for one in choices if one is not None), None),
        [ANY],
        variadic=True,
    ),
    "reverse": Function(partial(_slice, part=slice(None, None, -1)), ["array string"]),
    "sort": Function(_sort, ["array"]),
    "sort_by": Function(_sort, ["array", KEY]),
    "starts_with": Function(partial(_affix, str.startswith), ["string", "string"]),
    "sum": Function(_sum, ["array"]),
    "to_array": Function(_to_array, [ANY]),
    "to_number": Function(numbers.to_number, [ANY]),
    "to_string": Function(_to_string, [ANY], passes_null=True),
    "type": Function(lambda _, value: values.kind(value), [ANY]),
    "values": Function(partial(_listed, dict.values), ["object"]),
    # Not in JMESPath itself.
    "add": _operator(EXACT.add),
    "subtract": _operator(EXACT.subtract),
    "multiply": _operator(EXACT.multiply),
    "divide": _operator(numbers.quotient),
    "median": Function(_median, ["array"], passes_null=True),
    "split": Function(_split, ["string", "string"], passes_null=True),
    "replace": Function(_replace, ["string", "string", "string"], passes_null=True),
    "truncate": Function(_truncate, ["string array", NUMBER], passes_null=True),
    "from_json": Function(_from_json, ["string"], passes_null=True),
    "zip": Function(_zip, ["array"], variadic=True, passes_null=True),
}
