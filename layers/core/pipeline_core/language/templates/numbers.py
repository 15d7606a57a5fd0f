"""Decimal arithmetic. A number is held as the bytes of its spelling until something computes."""

import decimal
import re
from collections.abc import Callable
from decimal import Decimal

from pipeline_core.language.templates.budget import Budget
from pipeline_core.language.templates.failures import TemplateFailure

DIGITS = 1000
QUOTIENT_DIGITS = 34

_TRAPS = [decimal.InvalidOperation, decimal.Overflow, decimal.Underflow]
EXACT = decimal.Context(DIGITS, Emin=-DIGITS, Emax=DIGITS - 1, traps=[*_TRAPS, decimal.Inexact])
_ROUNDED = decimal.Context(QUOTIENT_DIGITS, decimal.ROUND_HALF_EVEN, -DIGITS, DIGITS, traps=_TRAPS)

_NUMERIC = re.compile(r"\s*+[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?\s*+", re.ASCII)
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*+)(\.\d++)?([eE][-+]?\d++)?", re.ASCII)
_BLANK = re.compile(r"\W*+(n/?a|n\.a|nan|null|none|nil)?\W*+", re.IGNORECASE)
# Amounts with separators or units, versions, dates, and hex that is shorter than an address.
_FIGURE = re.compile(
    r"\W*+([a-z]{3} (?=\d++[.,]))?\d[\d\W_]*+[^\W\d]*+\W*+|0x[\da-f]{1,32}"
    r"|(\w{3,9},? )?(\d\d? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+\.? \d.*+",
    re.IGNORECASE,
)
ISO_TIME = re.compile(r"\d{4}([-/])\d\d(\1\d\d|$)|\d\d:\d\d[\d:.]*+$")

ADVICE = (
    "Take out separators and units, as in replace(price, ',', ''), or leave out words with "
    "to_number(price). A date must be written as 2025-01-31."
)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and bool(_BLANK.fullmatch(value)))


def is_figure(text: str) -> bool:
    """Whether text that `read` doesn't take still stands for a quantity."""
    return bool(_FIGURE.fullmatch(text)) and not ISO_TIME.match(text)


def read(value: object, budget: Budget) -> Decimal | None:
    """The value of a number, or of a string that spells one, as sellers' prices often do."""
    if not isinstance(value, bytes | str):
        return None
    budget.spend(2 + len(value) // 32)
    if isinstance(value, str) and not _NUMERIC.fullmatch(value):
        return None
    try:
        return Decimal(value if isinstance(value, str) else value.decode(), EXACT)
    except decimal.InvalidOperation:
        raise TemplateFailure("meets a number whose exponent is too large.") from None


def read_plain(value: object, budget: Budget) -> Decimal | None:
    """As `read`, but "1,000" is an error: it is a thousand in some countries and one in others."""
    number = read(value, budget)
    if number is None and isinstance(value, str) and is_figure(value):
        raise TemplateFailure(f"meets a string that is not a plain number. {ADVICE}")
    return number


def to_number(budget: Budget, value: object) -> bytes | None:
    if isinstance(value, bytes):
        return value
    number = read_plain(value, budget)
    if number is None:
        return None
    text = str(value).strip()
    return text.encode() if _JSON_NUMBER.fullmatch(text) else compute(budget, EXACT.plus, number)


def compute(budget: Budget, operation: Callable[..., Decimal], *operands: Decimal) -> bytes:
    """The result in plain notation, with no trailing zeros."""
    try:
        result = EXACT.normalize(operation(*map(EXACT.plus, operands)))
    except decimal.DecimalException:
        raise TemplateFailure(f"needs a number of more than {DIGITS} digits.") from None
    spelling = format(result, "f").encode() if result else b"0"
    budget.spend(6 + len(spelling) // 8)
    return spelling


def total(*terms: Decimal) -> Decimal:
    with decimal.localcontext(EXACT):
        return sum(terms, Decimal(0))


def mean(*terms: Decimal) -> Decimal:
    return quotient(total(*terms), Decimal(len(terms)))


def quotient(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Exact if it ends, and otherwise rounded."""
    if not divisor:
        raise TemplateFailure("divides by zero.")
    try:
        return EXACT.divide(dividend, divisor)
    except decimal.Inexact:
        return _ROUNDED.divide(dividend, divisor)


def ceiling(number: Decimal) -> Decimal:
    return number.to_integral_value(decimal.ROUND_CEILING, EXACT)


def floor(number: Decimal) -> Decimal:
    return number.to_integral_value(decimal.ROUND_FLOOR, EXACT)
