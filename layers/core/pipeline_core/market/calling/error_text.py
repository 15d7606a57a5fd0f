"""The gist of an agent's error, in whichever shape its web framework gave it."""

from collections.abc import Mapping
from itertools import islice

from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import one_line
from pipeline_core.protocol.rawjson import Json

# Where web frameworks put the parts of an error, the most telling first.
_SUMMARIES = ("message", "msg", "error_description", "error", "detail", "title", "reason")
_PARTICULARS = ("issues", "errors", "details", "detail")
_PLACES = ("path", "loc", "field", "param", "instancePath")
_ISSUES_SHOWN = 20


def explain(body: bytes) -> str:
    """The gist of an error answer, or nothing if it is a page or a dump."""
    try:
        document = rawjson.parse(body)
        return one_line(_gist(document) or _by_field(document))
    except rawjson.InvalidJson:
        text = body.decode(errors="replace").strip()
        return "" if text.startswith(("<", "{", "[")) else one_line(text, 120)


def _gist(value: Json) -> str:
    if value.kind == "array":
        return "; ".join(filter(None, map(_issue, islice(rawjson.children(value), _ISSUES_SHOWN))))
    return rawjson.text_of(value) or reason_in(value.fields)


def reason_in(fields: Mapping[str, Json]) -> str:
    summary = particulars = ""
    # Each field is read once, or a nest of them would cost twice as much at every level.
    for name in dict.fromkeys(_SUMMARIES + _PARTICULARS):
        if (value := fields.get(name)) is None:
            continue
        if name in _PARTICULARS and (value.kind != "string" or name not in _SUMMARIES):
            particulars = particulars or _gist(value) or _by_field(value)
        else:
            summary = summary or _gist(value)
    return ": ".join(filter(None, [summary, particulars]))


def _issue(issue: Json) -> str:
    """One of a list, after the field that it is about."""
    where = next((issue.fields[name] for name in _PLACES if name in issue.fields), Json(b"[]"))
    # Zod's union has a list for each branch, and the first is the envelope that we sent.
    text = _gist(rawjson.find(issue, ["errors", "0"]) or issue)
    steps = islice(rawjson.children(where), limits.NESTING) if where.kind == "array" else [where]
    place = ".".join(rawjson.text_of(s) or s.decode() for s in steps if s not in (b'""', b"null"))
    return f"{place}: {text}" if place and text else text


def _by_field(errors: Json) -> str:
    """{"name": ["is required"]}, as Django, Rails, Laravel and ASP.NET answer."""
    firsts = (
        (name, rawjson.text_of(value.item("0")))
        for name, value in islice(errors.fields.items(), _ISSUES_SHOWN)
        if value.kind == "array"
    )
    return "; ".join(f"{name}: {text}" for name, text in firsts if text)
