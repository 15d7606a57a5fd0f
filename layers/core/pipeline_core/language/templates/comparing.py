"""Equality, order and truth, for data in which a number is often text and a cell often blank."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from pipeline_core.language.templates import numbers
from pipeline_core.language.templates.budget import Budget
from pipeline_core.language.templates.failures import TemplateFailure
from pipeline_core.language.templates.values import described

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_PADDED = re.compile(r"\s*+0\d")


def holds(value: Any) -> bool:
    if _boolean(value) is False and value is not False:
        raise TemplateFailure(
            'uses 0 or "false" as a condition. Compare it: != `0`, != `false` or != `null`.'
        )
    return bool(value)


def _boolean(value: Any) -> Any:
    if isinstance(value, bytes | str) and len(value) < 10:
        text = value if isinstance(value, str) else value.decode()
        return _BOOLEANS.get(text.strip().lower())
    return value


def equal(left: Any, right: Any, budget: Budget) -> bool:
    for one, other in (left, right), (right, left):
        if one and other and isinstance(one, list | dict) and isinstance(other, bytes | str):
            raise TemplateFailure(
                f"compares {described(one)} with {described(other)}. "
                "Name a field, or look in an array with contains(rows[*].name, 'x')."
            )
    pairs = [(left, right)]
    while pairs:
        left, right = pairs.pop()
        budget.spend(1)
        if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            budget.spend(1 + len(left))
            pairs += zip(left, right, strict=True)
        elif isinstance(left, dict) and isinstance(right, dict) and len(left) == len(right):
            budget.spend(2 + 2 * len(left) + sum(map(len, left)) // 64)
            if left.keys() != right.keys():
                return False
            pairs += ((value, right[key]) for key, value in left.items())
        elif not _same(left, right, budget):
            return False
    return True


def _same(left: Any, right: Any, budget: Budget) -> bool:
    if isinstance(left, bool) or isinstance(right, bool):
        return _boolean(left) is _boolean(right)
    if not (isinstance(left, bytes | str) and isinstance(right, bytes | str)):
        return left is right is None
    if isinstance(left, str) and isinstance(right, str):  # they may be ids or versions
        budget.read_text(len(left))
        return left == right
    same = numbers.read_plain(left, budget) == numbers.read_plain(right, budget)
    if same and any(isinstance(one, str) and _PADDED.match(one) for one in (left, right)):
        raise TemplateFailure(
            "compares a number with text that has leading zeros. "
            "Use to_number() on the text if it is an amount, or to_string() on the number."
        )
    return same


def ranks(items: Sequence[Any], budget: Budget) -> Sequence[Any]:
    """What to order each by: its amount, its time or its text. None for one that has no place."""
    budget.spend(len(items))
    amounts = [numbers.read(item, budget) for item in items]
    texts = [
        item
        for item, amount in zip(items, amounts, strict=True)
        if amount is None and not numbers.is_blank(item)
    ]
    if not texts:
        return amounts
    for text in texts:
        if not isinstance(text, str):
            raise TemplateFailure(f"can order numbers or strings, but got {described(text)}.")
        budget.spend(2 + len(text) // 16)
    dates = sum(bool(numbers.ISO_TIME.match(text)) for text in texts)
    figures = sum(map(numbers.is_figure, texts))
    # A lone figure among words is a name, such as 1INCH.
    if any(amount is not None for amount in amounts) or (figures and figures + dates > 1):
        raise TemplateFailure(f"can't order a string that is not numeric here. {numbers.ADVICE}")
    if not dates or dates < len(texts):
        return items
    with suppress(ValueError):
        times = {text: datetime.fromisoformat(text) for text in texts}
        if len({time.tzinfo is None for time in times.values()}) == 1:
            return [times.get(item) for item in items]
    return [None if numbers.is_blank(item) else item for item in items]
