"""YAML as JSON text. PyYAML only parses: its own values are YAML 1.1's, where `no` is false.

Scalars are read as in YAML 1.2's core schema, except that `0x1f`, `007`, `+1415`, `12e45` and a
long run of digits stay text, since they are addresses and codes far more often than numbers. What
is valid YAML but almost surely a slip, such as `{ a:1 }`, is refused.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import yaml

from distill_pipeline.cli.inputs.cells import EXACT_DIGITS, names_a_code
from distill_pipeline.files import Unreadable
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.rawjson import Json

_WORDS = {
    spelling: Json(word.encode())
    for word in ("true", "false", "null")
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys(("", "~"), Json(b"null"))
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?[0-9])(0|[1-9][0-9]*)?(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_CODE = re.compile(rf"\+.*|.*\.|-?[0-9]+[eE][0-9]+|-?[0-9]{{{EXACT_DIGITS + 1},}}")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TAG = "tag:yaml.org,2002:"
_TYPED = {_TAG + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_TYPED, *(_TAG + name for name in ("str", "map", "seq"))}
_QUOTED = re.compile(r"""(?<!\w)("(\\.|[^"\\])*"|'[^']*')|\s#.*""")
_TIGHT = re.compile(r"(?P<key>[^\W\d][\w-]*)(:(?!//|\s|$)|\uff1a\s*)(?P<value>.*)")
_ODD_SPACE = re.compile(r"(^ *|^ *-|:|: +)[^\S \t\n]")
_RETYPE_IT = "has a no-break or other special space. Type a plain one, or quote the value"
_QUOTE_IT = 'has a template without quotes. Quote the whole value, as in "{{ payload.name }}"'


class InvalidYaml(Unreadable):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"at line {line + 1} {problem}")


def to_json(text: str) -> Json:
    try:
        parser = yaml.BaseLoader(text)
        return _Reader(text, iter(parser.get_event, None)).document()  # type: ignore[no-untyped-call, unused-ignore]
    except InvalidYaml:
        raise
    except (OverflowError, ValueError):  # from its chr()
        raise InvalidYaml(parser.line, "has an escape that is no character") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position)
        raise InvalidYaml(line, "has a control character. Remove it") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        lines = text.split("\n")[: line + 1]
        written = "".join(lines[line:])
        if written.startswith("```"):
            raise InvalidYaml(line, "has a code fence. Remove it") from None
        if re.match(r" *\t", written):
            raise InvalidYaml(line, "is indented with a tab. Use spaces") from None
        if "{{" in _QUOTED.sub("", written):
            raise InvalidYaml(line, _QUOTE_IT) from None
        # A key that isn't one is noticed only on a later line.
        for number, one in [(n, one) for n, one in enumerate(lines) if one.strip()][-2:]:
            if slip := _slip(_QUOTED.sub("", one)):
                raise InvalidYaml(number, slip) from None
        problem = f"is not valid YAML: {error.problem}"
        if error.context and error.context_mark and error.context_mark.line != line:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        raise InvalidYaml(line, problem) from None


class _Reader:
    def __init__(self, text: str, events: Iterator[yaml.Event]) -> None:
        self._text = text
        self._events = events
        self._anchors: dict[str | None, Json] = {}
        self._repeated = 0  # bytes that aliases have stood for

    def document(self) -> Json:
        documents: list[Json] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) != b"null":
                if documents:
                    raise _at(event, "starts a second document. Keep one")
                documents.append(value)
        return documents[0] if documents else _WORDS["null"]

    def _value(self, event: yaml.Event, depth: int, key: str = "") -> Json:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth >= limits.NESTING:
            raise _at(event, f"is nested deeper than the limit of {limits.NESTING} levels")
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in _TAGS:
            raise _at(event, f"has the tag {quoted(event.tag or '')}. Drop it, or quote the value")
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, key)
            self._check_scalar(event, value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth + 1)
        else:
            value = self._mapping(depth + 1)
        self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _sequence(self, depth: int) -> Json:
        items = [(item, self._value(item, depth)) for item in self._children()]
        scalars = [item for item, _ in items if isinstance(item, yaml.ScalarEvent)]
        pairs = [(a, self._between(a, b), b) for a, b in pairwise(scalars)]
        spaced = any(gap == ", " for _, gap, _ in pairs)
        for a, gap, b in pairs:
            digits = r"[0-9]" if spaced else r"[0-9]{3}(?![0-9])"
            plain = gap == "," and not (a.style or b.style)
            if plain and a.value[-1:].isdigit() and re.match(digits, b.value):
                raise _at(a, _split(f"{a.value},{b.value}") + ", or put a space after the comma")
        return rawjson.dump([value for _, value in items])

    def _mapping(self, depth: int) -> Json:
        fields: dict[str, Json] = {}
        merged: list[Json] = []
        last: yaml.Event | None = None
        for key in self._children():
            if isinstance(key, yaml.MappingStartEvent) and key.flow_style:
                raise _at(key, _QUOTE_IT)  # {{ a }} is a mapping whose key is a mapping
            if not isinstance(key, yaml.ScalarEvent):
                raise _at(key, "has a key that is not text")
            if key.value in fields:
                raise _at(key, f"has the key {quoted(key.value)} a second time. Keep one")
            self._check_pair(last, key, last := next(self._events))
            value = self._value(last, depth, key.value)
            if key.value != "<<" or key.style:
                fields[key.value] = value
                continue
            merged += rawjson.children(value) if value.kind == "array" else [value]
            if any(one.kind != "object" for one in merged):
                raise _at(key, "has a << that merges something other than a mapping")
        return rawjson.dump(rawjson.merge(reversed(merged)) | fields)

    def _check_pair(
        self, last: yaml.Event | None, key: yaml.ScalarEvent, value: yaml.Event
    ) -> None:
        if not key.style and _ODD_SPACE.search(key.value):
            raise _at(key, _RETYPE_IT)
        gap = self._between(key, value)
        if ":" not in gap:
            if slip := _slip(key.value):
                raise _at(key, slip)
            if isinstance(last, yaml.ScalarEvent) and last.value and not last.style:
                raise _at(key, _split(last.value + self._between(last, key) + key.value))
            raise _at(key, f"has {quoted(key.value)} with no value. Add a colon and one")
        # On a line of its own, a:b is meant as a mapping. After a key it is text, as in node:18.
        plain = value.value if isinstance(value, yaml.ScalarEvent) and not value.style else ""
        if "\n" in gap and (slip := _slip(plain)):
            raise _at(value, slip)
        if not key.style and (tight := _TIGHT.match(key.value)) and " " in tight["value"]:
            raise _at(key, _slip(key.value))

    def _check_scalar(self, event: yaml.ScalarEvent, value: Json) -> None:
        start, end = _span(event)
        if event.style == '"' and re.match(r'"[A-Za-z]:\\[^\\]', self._text[start : start + 5]):
            raise _at(event, "has a Windows path in double quotes. Use single quotes")
        if event.style:
            return
        if _ODD_SPACE.search(event.value):
            raise _at(event, _RETYPE_IT)
        if re.fullmatch("[\u201c\u201e\u2018].*[\u201d\u201c\u2019]", event.value):
            raise _at(event, "has curly quotes, which would be sent too. Use straight ones")
        if "\n" in self._text[start:end] and (slip := _slip(event.value)):
            raise _at(event, slip)
        comment = re.match(r" +(#[^\s#]+)", self._text[end : end + 80])
        if comment and (value.kind == "string" or not event.value):
            problem = "which YAML drops as a comment. Quote the value, or put a space after the #"
            raise _at(event, f"has {quoted(comment[1])}, {problem}")

    def _between(self, first: yaml.Event, second: yaml.Event) -> str:
        return self._text[_span(first)[1] : _span(second)[0]]

    def _alias(self, event: yaml.AliasEvent) -> Json:
        if (value := self._anchors.get(event.anchor)) is None:
            raise _at(event, f"has *{event.anchor}, and no &{event.anchor} ends before it")
        self._repeated += len(value)
        if self._repeated > limits.REQUEST_BYTES:
            limit = limits.describe(limits.REQUEST_BYTES)
            raise _at(event, f"has aliases that expand past the limit of {limit}")
        return value


def _scalar(event: yaml.ScalarEvent, key: str) -> Json:
    text = event.value
    if event.tag in _TYPED or not (event.tag or event.style):
        if text in _WORDS:
            return _WORDS[text]
        is_code = _CODE.fullmatch(text) or ("." in text and names_a_code(key))
        if (number := _NUMBER.fullmatch(text)) and (event.tag or not is_code):
            sign, whole, fraction, exponent = number.groups("")
            fraction = ".0" if fraction == "." else fraction
            return Json(f"{sign}{whole or 0}{fraction}{exponent}".encode())
        if _NOT_FINITE.fullmatch(text):
            raise _at(event, f"has {text}, which JSON has no number for. Quote it to send text")
    return rawjson.dump(text)


def _slip(written: str) -> str:
    """What keeps this from being a key and its value, if it looks like them."""
    if _ODD_SPACE.search(written):
        return _RETYPE_IT
    if tight := _TIGHT.match(written.lstrip(" -")):
        meant = quoted(f"{tight['key']}: {tight['value']}")
        return f"has {quoted(tight[0])}. Write {meant}, with a space, or quote it if it is text"
    return ""


def _split(value: str) -> str:
    return f"has {quoted(value)}, which its comma splits in two. Quote it, or drop the comma"


def _span(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark
    assert event.end_mark
    return event.start_mark.index, event.end_mark.index


def _at(event: yaml.Event, problem: str) -> InvalidYaml:
    return InvalidYaml(event.start_mark.line if event.start_mark else 0, problem)
