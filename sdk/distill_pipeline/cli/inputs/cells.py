"""Which of a table's cells are numbers, and how text is kept from a spreadsheet's guesses."""

import re
from collections.abc import Sequence
from decimal import Decimal

from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.rawjson import Json

EXACT_DIGITS = 15  # that a spreadsheet or a JavaScript agent keeps of a whole number
_SHOWN_DIGITS = 11  # beyond which a spreadsheet shows a number as 1.23E+11, and saves it so
# An exponent needs its sign, or a short hash such as 12e45 would be a number.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,3})?")
_SHORTENED = re.compile(r"-?[0-9]([.,][0-9]+)?[eE]\+(?P<power>[0-9]{2,3})")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]{1,2}|-?[0-9]{1,3}(\.[0-9]{3})+,[0-9]+")
_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|SPILL!|VALUE!|ERROR!|#{4,})")
_CODE = re.compile(
    r"(.*[^a-z])?(zip|post(al|code)|(tele)?phone|fax|version|sku|isbn)[ _-]?(code|number|no\.?)?"
)
_TRUTHS = ("true", "false")
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_FIGURES = re.compile(
    r"(?=\D*\d)(?:[-+\d\s.,:/e%$€£¥₹()]|[ap]m|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?"
    r"|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)++",
    re.IGNORECASE,
)
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_WRAPPED = re.compile(r'="([^"]*)"')  # how many exports keep leading zeros from Excel


class Ambiguous(ValueError):
    def __init__(self, index: int, cell: str, problem: str) -> None:
        super().__init__(f"{quoted(cell)}, {problem}")
        self.index = index


def names_a_code(name: str) -> bool:
    """Whether its digits are no quantity, as in a ZIP code or a version."""
    return bool(_CODE.fullmatch(name.lower()))


def has_decimal_comma(cell: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(cell))


def read_column(
    name: str, cells: Sequence[str], decimal_commas: bool, point_may_group: bool
) -> Sequence[str | Json | None]:
    """A column has one type, so that an id isn't a number in one row and text in the next."""
    bare = [cell.strip() for cell in cells]
    for index, cell in enumerate(bare):
        if (short := _SHORTENED.fullmatch(cell)) and int(short["power"]) >= _SHOWN_DIGITS:
            problem = (
                "which is how a spreadsheet shortens a long number, losing digits. Format the "
                "column as text and fill it in again, or write the number out"
            )
            raise Ambiguous(index, cell, problem)
        if _ERROR.fullmatch(cell):
            raise Ambiguous(index, cell, "which is a spreadsheet's error. Correct it, or clear it")
    if any(bare) and all(cell.lower() in _TRUTHS for cell in bare if cell):
        return [Json(cell.lower().encode()) if cell else None for cell in bare]
    numbers = [cell.replace(",", ".") for cell in bare] if decimal_commas else bare
    if names_a_code(name) or not _are_numbers({*numbers} - {""}):
        return [*map(unguarded, cells)]
    if point_may_group:
        _refuse_thousands(bare)
    return [Json(cell.encode()) if cell else None for cell in numbers]


def _are_numbers(cells: set[str]) -> bool:
    if not cells or not all(_is_exact(cell, EXACT_DIGITS) for cell in cells):
        return False
    fractions = [cell for cell in cells if "." in cell]
    return len({*map(Decimal, fractions)}) == len(fractions)  # 1.1 and 1.10 are two versions


def _refuse_thousands(cells: list[str]) -> None:
    """A mark is a decimal point only if some cell couldn't be using it for thousands."""
    for mark in ".,":
        marked = [cell for cell in cells if mark in cell]
        if marked and all(map(_GROUPED.fullmatch, marked)):
            problem = (
                f'whose "{mark}" may mark thousands or decimals. Save the column without '
                "thousands marks, or with other than three decimals"
            )
            raise Ambiguous(cells.index(marked[0]), marked[0], problem)


def _is_exact(text: str, digits: int) -> bool:
    """Whether it is a number that a float holds, with at most so many digits before its point."""
    if not _NUMBER.fullmatch(text):
        return False
    return (number := Decimal(text)).adjusted() < digits and number == Decimal(repr(float(text)))


def is_plain_number(text: str) -> bool:
    return _is_exact(text, _SHOWN_DIGITS)


def guarded(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would run it or read it as something else."""
    return f"'{text}" if _is_at_risk(text) else text


def unguarded(cell: str) -> str:
    if wrapped := _WRAPPED.fullmatch(cell):
        return wrapped[1]
    return cell[1:] if cell.startswith("'") and _is_at_risk(cell) else cell


def _is_at_risk(text: str) -> bool:
    text = text.lstrip("'")  # so that an apostrophe of the text's own is read back too
    figures = _FIGURES.fullmatch(text) and not _DAY.fullmatch(text)
    acted_on = _FORMULA.match(text) or _ERROR.fullmatch(text.strip())
    return bool(figures or acted_on) or text.strip().lower() in _TRUTHS
