"""What to tell someone who wrote another language where JMESPath belongs."""

import re
from collections.abc import Collection

from pipeline_core.protocol.errors import did_you_mean, one_line

_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_OPERATORS = {"=": "==", "&": "&&", "and": "&&", "or": "||", "not": "!"}


def for_syntax(text: str, offset: int, roots: Collection[str]) -> str:
    """`offset` is where the parser stopped."""
    before, rest = text[:offset], text[offset:]
    word_before, word = _leading_word(before[::-1])[::-1], _leading_word(rest)
    symbol = word or rest[:1]
    if not rest:
        return "The expression ends too soon: finish it, and close its brackets."
    if symbol == "$":
        return f"Leave out the $. {_choices(roots)}"
    if symbol == "-" and word_before and re.match(r"-\w", rest):
        name = word_before + re.split(r"[^\w-]", rest)[0]
        if name.replace("-", "_") in roots:
            return f"A step's id has _ for -: write {name.replace('-', '_')}."
        return f'Put a name with - in double quotes, "{one_line(name, 64)}", or use subtract(a, b).'
    if word[:1].isdigit() and (word in roots or not _NUMBER.fullmatch(word)):
        return f'Put a name that begins with a digit in double quotes: "{word[:64]}".'
    if word.isdigit() and before.endswith("."):
        return f"Write an index in brackets: [{word[:64]}]."
    follows_value = re.match(r"\s*[\w)\]`'\"]", before[::-1])
    if symbol in _ARITHMETIC and follows_value:
        hint = " To join text, put templates side by side." if symbol == "+" else ""
        return f"There is no {symbol} operator: write {_ARITHMETIC[symbol]}(a, b).{hint}"
    if number := _NUMBER.match(rest):
        return f"Put a number in backticks: `{number[0][:64]}`."
    if symbol == "=" and before.endswith("!="):
        return "Write != for !==."
    for candidate in (symbol.lower(), _leading_word(before.rstrip()[::-1])[::-1].lower()):
        if candidate in _OPERATORS:
            return f"Write {_OPERATORS[candidate]} for {candidate}."
    if symbol == "?":
        return "To choose between values, write condition && a || b."
    return f'JMESPath does not expect "{one_line(symbol, 64)}" there.'


def for_root(name: str, roots: Collection[str], *, quoted: bool) -> str:
    if name in ("steps", "outputs"):
        return f'Leave out "{name}.", and begin with the step\'s id. {_choices(roots)}'
    if name == "item":
        return "Only the input of a step with for_each has an item."
    if quoted and name.replace("-", "_") not in roots:
        return for_double_quotes(name)
    by_lowercase = {root.lower(): root for root in roots}
    suggestion = did_you_mean(name, by_lowercase)
    for lowercase, root in by_lowercase.items():
        suggestion = suggestion.replace(f'"{lowercase}"', f'"{root}"')
    return suggestion or _choices(roots)


def for_double_quotes(text: str) -> str:
    return f"Double quotes name a field. Put text in single quotes: '{one_line(text, 64)}'."


def for_no_root(roots: Collection[str]) -> str:
    return f"A step waits only for the steps that it names. {_choices(roots)}"


def _choices(roots: Collection[str]) -> str:
    return f"Begin with one of: {one_line(', '.join(sorted(roots)), 200)}."


def _leading_word(text: str) -> str:
    return re.split(r"\W", text, maxsplit=1)[0]
