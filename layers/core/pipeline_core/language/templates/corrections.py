"""What to tell someone who wrote another language where JMESPath belongs."""

import re
from collections.abc import Collection

from pipeline_core.protocol.errors import did_you_mean, one_line

_WORD = r"\w*"
_NUMBER = re.compile(r"-?(\d+(\.\d+)?|\.\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")
_QUOTED = re.compile(r"""(['"])(.*?)\1""")
_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_OPERATORS = {
    "=": "==",
    "===": "==",
    "!==": "!=",
    "<>": "!=",
    "=>": ">=",
    "=<": "<=",
    "&": "&&",
    "and": "&&",
    "or": "||",
    "??": "||",
    "not": "!",
    "?.": ".",
}


def for_syntax(text: str, offset: int, roots: Collection[str]) -> str:
    """`offset` is where the parser stopped."""
    before, rest = text[:offset], text[offset:]
    if not rest:
        return "The expression ends too soon: finish it, and close its brackets."
    return (
        _for_name(before, rest, roots)
        or _for_operator(before, rest)
        or _for_number(before, rest)
        or _for_punctuation(before, rest)
        or f'JMESPath does not expect "{one_line(_first(_WORD, rest) or rest[0], 64)}" there.'
    )


def _for_name(before: str, rest: str, roots: Collection[str]) -> str | None:
    begun, word = _last(_WORD, before), _first(_WORD, rest)
    if rest[0] == "$" or before.endswith("$"):
        return f"Leave out the $. {_choices(roots)}"
    if rest[0] == "." and not before:
        return f"Leave out the first dot. {_choices(roots)}"
    if begun and re.match(r"-\w", rest):
        name = begun + _first(r"[\w-]*", rest)
        if name.replace("-", "_") in roots:
            return f"A step's id has _ for -: write {name.replace('-', '_')}."
        return f'Put a name with - in double quotes, "{shown(name)}", or use subtract(a, b).'
    if not word.isascii():
        return f'Put a name that is not all ASCII in double quotes: "{shown(begun + word)}".'
    if word[:1].isdigit() and (word in roots or not _NUMBER.fullmatch(word)):
        return f'Put a name that begins with a digit in double quotes: "{shown(word)}".'
    if word.isdigit() and before.endswith("."):
        return f"Write an index in brackets: [{shown(word)}]."
    return None


def _for_operator(before: str, rest: str) -> str | None:
    if rest[0] in _ARITHMETIC and re.match(r"\s*[\w)\]`'\"]", before[::-1]):
        hint = " To join text, put templates side by side." if rest[0] == "+" else ""
        return f"There is no {rest[0]} operator: write {_ARITHMETIC[rest[0]]}(a, b).{hint}"
    signs = _first(r"\?\.|[=!<>&?]*", rest)
    spellings = (
        signs and _last("[=!<>]*", before) + signs,
        _first(_WORD, rest),
        _last(_WORD, before.rstrip()),
    )
    for spelling in map(str.lower, spellings):
        if spelling in _OPERATORS:
            return f"Write {_OPERATORS[spelling]} for {spelling}."
    return "To choose between values, write condition && a || b." if signs == "?" else None


def _for_number(before: str, rest: str) -> str | None:
    compared = before.rstrip().endswith(("<", ">", "="))  # elsewhere a comma parts arguments
    if number := (compared and _THOUSANDS.match(rest)) or _NUMBER.match(rest):
        spelling = re.sub(r"(?<!\d)\.", "0.", number[0].replace(",", ""))
        return f"Put a number in backticks: `{shown(spelling)}`."
    return None


def _for_punctuation(before: str, rest: str) -> str | None:
    opener, name = before.rstrip()[-1:], _QUOTED.match(rest)
    if rest[0] in "\u2018\u2019\u201c\u201d":
        return "Use straight quotes: 'text'."
    if opener == "[" and name:
        return f'Name a field after a dot: ."{shown(name[2])}".'
    if opener == "[" and rest[0].isalpha():
        return "Brackets hold a number, or a filter that begins with ?, as in [?price > `1`]."
    if opener == "{" and name:
        return "A key takes no single quotes, as in {price: a.price}."
    return None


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
    return f"Double quotes name a field. Put text in single quotes: '{shown(text)}'."


def for_two_meanings(name: str) -> str:
    return f"Write @.{_spelled(name)} for the field, or $.{_spelled(name)} for the root."


def for_absent_field(name: str) -> str:
    return (
        f"reads {_spelled(name)} as a field, and nothing there has it. For text, write "
        f"'{shown(name)}'. For a field that may be missing, write @.{_spelled(name)}."
    )


def for_no_object(name: str, got: str) -> str:
    field = _spelled(name)
    if name == "length":
        remedy = "Write length(value)."
    elif got == "an array":
        remedy = f"Write [*].{field} for every item's, or [0].{field} for the first one's."
    else:
        remedy = "Only an object has fields. from_json() makes one from JSON text."
    return f"reads the field {field} of {got}. {remedy}"


def for_no_array(got: str) -> str:
    return (
        f"uses [ ] on {got}. After a filter, a slice or [*], brackets apply to each item: to go on "
        "with the whole array, add a pipe, as in | [0]. For an object's values write .*, and "
        "to shorten text, truncate(text, `10`)."
    )


def _spelled(name: str) -> str:
    return shown(name) if name.isascii() and name.isidentifier() else f'"{shown(name)}"'


def shown(text: str) -> str:
    """Short and printable, with its spaces kept: a correction is there to be copied."""
    return text if text.isprintable() and len(text) <= 64 else one_line(text, 64)


def for_no_root(roots: Collection[str]) -> str:
    return f"A step waits only for the steps that it names. {_choices(roots)}"


def _choices(roots: Collection[str]) -> str:
    return f"Begin with one of: {one_line(', '.join(sorted(roots)), 200)}."


def _first(pattern: str, text: str) -> str:
    return found[0] if (found := re.match(pattern, text)) else ""


def _last(pattern: str, text: str) -> str:
    return _first(pattern, text[::-1])[::-1]
