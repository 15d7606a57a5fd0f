"""How a routed input goes on the wire, and how an agent's answer comes off it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from urllib.parse import parse_qsl, urlencode, urlsplit

from pipeline_core.planning.entries import Agent
from pipeline_core.planning.gates import stop_reason
from pipeline_core.planning.scope import Scope
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json

_WRAPPERS = 2  # the run object and the envelope don't count towards an output's depth
# Where web frameworks put the parts of an error, the most telling first.
_SUMMARIES = ("message", "msg", "error_description", "error", "detail", "title", "reason")
_PARTICULARS = ("issues", "errors", "details", "detail")
_PLACES = ("path", "loc", "field", "param", "instancePath")
_ISSUES_SHOWN = 20


@dataclass(frozen=True)
class Message:
    method: str
    url: str
    body: bytes = b""


def encode(agent: Agent, fields: Mapping[str, Json], scope: Scope) -> Message:
    if agent.protocol == "query":
        return Message("GET", with_query(agent.url, fields))
    document: Mapping[str, object] = fields
    if agent.protocol == "distill":
        document = {
            "distill_version": "1.0",
            "agent_id": scope.own_agent_id,
            "session_id": scope.session_id,
            "payload": fields,
        }
    # Wiring can repeat one large value many times over, so measure before joining.
    size = sum(map(len, fields.values()))
    if size > agent.max_body_bytes or len(body := rawjson.dump(document)) > agent.max_body_bytes:
        limit = limits.describe(agent.max_body_bytes)
        raise StepFailure("input_too_large", f"the input is over this agent's limit of {limit}")
    return Message("POST", agent.url, body)


def with_query(url: str, fields: Mapping[str, Json]) -> str:
    if sum(map(len, fields.values())) <= limits.QUERY_URL_LENGTH:
        parts = urlsplit(url)
        # The operator's own parameters stay as the registry has them.
        pinned = dict(parse_qsl(parts.query, keep_blank_values=True))
        routed = {
            name: rawjson.text_of(value) if value.kind == "string" else value.decode()
            for name, value in fields.items()
            if name not in pinned and value.kind != "null"
        }
        query = "&".join(filter(None, [parts.query, urlencode(routed, errors="surrogatepass")]))
        if len(url := parts._replace(query=query).geturl()) <= limits.QUERY_URL_LENGTH:
            return url
    raise StepFailure(
        "input_too_large",
        f"the input makes a URL over the limit of {limits.QUERY_URL_LENGTH:,} characters",
    )


def decode(agent_id: str, agent: Agent, body: bytes) -> Json:
    """The output in a 2xx answer. Some agents report their failures that way too."""
    enveloped = agent.protocol == "distill"
    try:
        output = rawjson.parse(body, nesting=limits.NESTING + _WRAPPERS * enveloped)
    except rawjson.InvalidJson as error:
        raise StepFailure("bad_reply", f"The agent's answer {error}") from None
    if enveloped:
        output = _unwrap(output)
    if agent.fails_unless and (stop := stop_reason(agent_id, output, agent.fails_unless)):
        raise StepFailure("agent_error", stop)
    return output


def _unwrap(reply: Json) -> Json:
    envelope = reply.fields
    if "run_id" in envelope and "distill_version" not in envelope and "output" in envelope:
        # Some agents nest the envelope in a run object, which says "succeeded" regardless.
        envelope = envelope["output"].fields
    if rawjson.text_of(envelope.get("status")) in ("error", "failed"):
        reason = _reason(envelope.get("output", Json(b"{}")).fields) or _reason(envelope)
        raise StepFailure("agent_error", f"The agent reported an error: {reason or 'no reason'}")
    if "output" not in envelope:
        raise StepFailure("bad_reply", "The agent's answer is not a Distill envelope")
    return envelope["output"]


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
    return rawjson.text_of(value) or _reason(value.fields)


def _reason(fields: Mapping[str, Json]) -> str:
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
