"""What release 1.0's templates made of values, for the tasks and workflows that it stored.

It refused less, and it never took text for the number or the boolean that it spells.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pipeline_core.language.templates import functions, numbers
from pipeline_core.language.templates.budget import Budget
from pipeline_core.language.templates.failures import TemplateFailure
from pipeline_core.language.templates.functions import Key


def equal(left: Any, right: Any, budget: Budget) -> bool:
    budget.spend(2)
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        budget.spend(2 * len(left) + sum(map(len, left)) // 64)
        return left.keys() == right.keys() and all(equal(left[k], right[k], budget) for k in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(partial(equal, budget=budget), left, right))
    if isinstance(left, bytes):
        return numbers.read(left, budget) == numbers.read(right, budget)
    budget.read_text(len(left) if isinstance(left, str) else 0)
    return bool(left == right)


def ranks(pair: Sequence[Any], budget: Budget) -> Sequence[Any]:
    """Of the two sides of a comparison."""
    ordered = all(isinstance(one, bytes | str) for one in pair)
    return _ranks(budget, pair, None) if ordered else [None, None]


def _ranks(budget: Budget, items: Sequence[Any], key: Key | None) -> list[Any]:
    keys = [*map(key, items)] if key else [*items]
    amounts = [numbers.read(one, budget) for one in keys]
    if None in amounts and not all(isinstance(one, str) for one in keys):
        raise TemplateFailure("can order only numbers, or only strings.")
    return keys if None in amounts else amounts


def _sort(budget: Budget, items: list[Any], key: Key | None = None) -> list[Any]:
    order = _ranks(budget, items, key)
    budget.spend(len(items) * len(items).bit_length() // 4)
    return [items[at] for at in sorted(range(len(items)), key=order.__getitem__)]


def _extreme(pick: Key, budget: Budget, items: list[Any], key: Key | None = None) -> Any:
    order = _ranks(budget, items, key)
    return items[order.index(pick(order))] if items else None


def _contains(budget: Budget, subject: str | list[Any], part: Any) -> Any:
    if isinstance(subject, list):
        return any(equal(item, part, budget) for item in subject)
    return isinstance(part, str) and functions.FUNCTIONS["contains"].run(budget, subject, part)


def _to_number(budget: Budget, value: Any) -> bytes | None:
    return None if numbers.read(value, budget) is None else numbers.to_number(budget, value)


_RUNS: dict[str, Callable[..., Any]] = {
    "contains": _contains,
    "max": partial(_extreme, max),
    "max_by": partial(_extreme, max),
    "min": partial(_extreme, min),
    "min_by": partial(_extreme, min),
    "sort": _sort,
    "sort_by": _sort,
    "split": functions.cut,
    "to_array": lambda _, value: value if isinstance(value, list) else [value],
    "to_number": _to_number,
}
FUNCTIONS = {
    name: replace(
        one, run=_RUNS.get(name, one.run), passes_null=one.passes_null and name != "to_string"
    )
    for name, one in functions.FUNCTIONS.items()
}
