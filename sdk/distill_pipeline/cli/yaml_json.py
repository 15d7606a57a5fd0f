"""YAML as JSON text. PyYAML only parses: its own values are YAML 1.1's, where `no` is false.

Scalars are read as in YAML 1.2's core schema, except that `0x1f` and `007` stay text, since they
are addresses and codes far more often than numbers.
"""

import re
from collections.abc import Iterator

import yaml

from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import quoted
from pipeline_core.protocol.rawjson import Json

_WORDS = {
    spelling: Json(word.encode())
    for word in ("true", "false", "null")
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys(("", "~"), Json(b"null"))
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?[0-9])(0|[1-9][0-9]*)?(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TAG = "tag:yaml.org,2002:"
_TYPED = {_TAG + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_TYPED, *(_TAG + name for name in ("str", "map", "seq"))}
_QUOTED = re.compile(r"""(?<!\w)("(\\.|[^"\\])*"|'[^']*')|\s#.*""")
_QUOTE_IT = 'has a template without quotes. Quote the whole value, as in "{{ payload.name }}"'


class InvalidYaml(ValueError):
    """The message continues a sentence: "The file ..."."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"at line {line + 1} {problem}")


def to_json(text: str) -> Json:
    try:
        parser = yaml.BaseLoader(text)
        return _Reader(iter(parser.get_event, None)).document()  # type: ignore[no-untyped-call, unused-ignore]
    except InvalidYaml:
        raise
    except (OverflowError, ValueError):  # from its chr()
        raise InvalidYaml(parser.line, "has an escape that is no character") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position)
        raise InvalidYaml(line, "has a control character. Remove it") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        written = "".join(text.split("\n")[line : line + 1])
        if re.match(r" *\t", written):
            raise InvalidYaml(line, "is indented with a tab. Use spaces") from None
        if "{{" in _QUOTED.sub("", written):
            raise InvalidYaml(line, _QUOTE_IT) from None
        problem = f"is not valid YAML: {error.problem}"
        if error.context and error.context_mark and error.context_mark.line != line:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        raise InvalidYaml(line, problem) from None


class _Reader:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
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

    def _value(self, event: yaml.Event, depth: int) -> Json:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth >= limits.NESTING:
            raise _at(event, f"is nested deeper than the limit of {limits.NESTING} levels")
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in _TAGS:
            raise _at(event, f"has the tag {quoted(event.tag or '')}. Drop it, or quote the value")
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = rawjson.dump([self._value(item, depth + 1) for item in self._children()])
        else:
            value = self._mapping(depth + 1)
        self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> Json:
        fields: dict[str, Json] = {}
        merged: list[Json] = []
        for key in self._children():
            if isinstance(key, yaml.MappingStartEvent) and key.flow_style:
                raise _at(key, _QUOTE_IT)  # {{ a }} is a mapping whose key is a mapping
            if not isinstance(key, yaml.ScalarEvent):
                raise _at(key, "has a key that is not text")
            if key.value in fields:
                raise _at(key, f"has the key {quoted(key.value)} a second time. Keep one")
            value = self._value(next(self._events), depth)
            if key.value != "<<" or key.style:
                fields[key.value] = value
                continue
            merged += rawjson.children(value) if value.kind == "array" else [value]
            if any(one.kind != "object" for one in merged):
                raise _at(key, "has a << that merges something other than a mapping")
        return rawjson.dump(rawjson.merge(reversed(merged)) | fields)

    def _alias(self, event: yaml.AliasEvent) -> Json:
        if (value := self._anchors.get(event.anchor)) is None:
            raise _at(event, f"has *{event.anchor}, and no &{event.anchor} ends before it")
        self._repeated += len(value)
        if self._repeated > limits.REQUEST_BYTES:
            limit = limits.describe(limits.REQUEST_BYTES)
            raise _at(event, f"has aliases that expand past the limit of {limit}")
        return value


def _scalar(event: yaml.ScalarEvent) -> Json:
    text = event.value
    if event.tag in _TYPED or not (event.tag or event.style):
        if text in _WORDS:
            return _WORDS[text]
        if number := _NUMBER.fullmatch(text):
            sign, whole, fraction, exponent = number.groups("")
            fraction = ".0" if fraction == "." else fraction
            return Json(f"{sign}{whole or 0}{fraction}{exponent}".encode())
        if _NOT_FINITE.fullmatch(text):
            raise _at(event, f"has {text}, which JSON has no number for. Quote it to send text")
    return rawjson.dump(text)


def _at(event: yaml.Event, problem: str) -> InvalidYaml:
    return InvalidYaml(event.start_mark.line if event.start_mark else 0, problem)
