"""The text of a person's file, and what to tell them when it isn't the JSON that they meant."""

import json
import re
from collections import Counter

from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.rawjson import InvalidJson, Json

# Each is what precedes the place where JSON stops being valid, what follows it, and the fix.
_SLIPS = (
    ("", "```", "Remove the code fence"),
    ("", r"//|/\*|#", "Remove the comment"),
    ("", "['\u2018\u2019\u201c\u201d]", "Use straight double quotes"),
    ("", r"[^\S \t\n]", "Type a plain space there"),
    (r",\s*", r"[\]}]", "Remove the comma before it"),
    ("", r",\s*([\]}]|\Z)", "Remove the comma"),
    (r"\d,?", r",?\d", "Write the number plainly, or put it in double quotes"),
    ("", r"\\", "Write each backslash twice"),
    ("", r"[\w+]", "Put text in double quotes, and write true, false and null in lower case"),
)


class Unreadable(ValueError):
    """The message continues a sentence: "rows.csv ..."."""


def decode(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(data[: error.start].count(b"\n")) from None
    if "\0" in text:  # which is valid UTF-8, and in no text
        raise _not_text(text.partition("\0")[0].count("\n"))
    return re.sub(r"\r\n?", "\n", text)


def _not_text(line: int) -> Unreadable:
    return Unreadable(
        f'is not UTF-8 text, at line {line + 1}. Save it as UTF-8: "CSV UTF-8" in a spreadsheet, '
        "or Out-File -Encoding utf8 in PowerShell"
    )


def parse_json(text: str) -> Json:
    if not text.strip():
        raise Unreadable("is not valid JSON: it is empty")
    try:
        value = rawjson.parse(text.encode(errors="surrogateescape"))
    except InvalidJson as error:
        raise Unreadable(f"{error}{fix_for(error.__context__)}") from None
    json.loads(value, parse_int=len, object_pairs_hook=_refuse_repeats)
    return value


def fix_for(error: BaseException | None) -> str:
    """A sentence to add to the parser's own, if the slip is a common one."""
    if isinstance(error, json.JSONDecodeError):
        before, after = error.doc[: error.pos][-80:], error.doc[error.pos :]
        for behind, ahead, fix in _SLIPS:
            if re.search(rf"{behind}\Z", before) and re.match(ahead, after):
                return f". {fix}"
    return ""


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Unreadable(f"has the key {quoted(key)} twice in one object. Keep one")
