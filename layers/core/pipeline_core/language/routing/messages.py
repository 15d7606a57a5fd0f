"""How a routed input goes on the wire: in the path, in the query and in the body."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pipeline_core.language.entries import PATH_PARAMETER, Agent
from pipeline_core.language.routing.scope import Scope
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure, quoted
from pipeline_core.protocol.rawjson import Json


@dataclass(frozen=True)
class Message:
    method: str
    url: str
    body: bytes = b""


def encode(agent: Agent, fields: Mapping[str, Json], scope: Scope) -> Message:
    url, fields = _with_path(agent.url, fields)
    if agent.bodiless:
        url = with_query(url, fields, repeat=agent.protocol != "query")
        return Message(agent.method or "GET", url)
    marked = {name for name, spec in agent.inputs.items() if spec.location}
    query = {name: fields.pop(name) for name in list(fields) if name in marked}
    url = with_query(url, query, repeat=True)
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
    return Message(agent.method or "POST", url, body)


def with_query(url: str, fields: Mapping[str, Json], *, repeat: bool = False) -> str:
    """With `repeat`, an array of scalars gives its key once for each. Otherwise it is JSON."""
    if sum(map(len, fields.values())) <= limits.QUERY_URL_LENGTH:
        parts = urlsplit(url)
        # The entry's own parameters stay as it has them.
        pinned = dict(parse_qsl(parts.query, keep_blank_values=True))
        routed = [
            (name, _text(one))
            for name, value in fields.items()
            for one in (_scalars(value) if repeat else [value])
            if name not in pinned and one.kind != "null"
        ]
        query = "&".join(filter(None, [parts.query, urlencode(routed, errors="surrogatepass")]))
        if len(url := parts._replace(query=query).geturl()) <= limits.QUERY_URL_LENGTH:
            return url
    raise _too_long()


def _with_path(url: str, fields: Mapping[str, Json]) -> tuple[str, dict[str, Json]]:
    """The URL with its {names} filled, and the fields that are left."""
    parts, left = urlsplit(url), dict(fields)

    def segment(match: re.Match[str]) -> str:
        left.pop(name := match[1], None)
        if (value := fields.get(name)) is None:  # on paper: an earlier step has yet to give it
            return "_"
        if len(value) > limits.QUERY_URL_LENGTH:
            raise _too_long()
        if value.kind in ("object", "array", "null") or _text(value).strip() in ("", ".", ".."):
            problem = "goes in the URL's path, so it must be a number, or text other than . or .."
            raise StepFailure("invalid_input", f"{quoted(name)} {problem}")
        return quote(_text(value), safe="", errors="surrogatepass")

    return parts._replace(path=PATH_PARAMETER.sub(segment, parts.path)).geturl(), left


def _scalars(value: Json) -> Iterator[Json]:
    items = list(rawjson.children(value)) if value.kind == "array" else [value]
    return iter([value] if any(item.kind in ("object", "array") for item in items) else items)


def _text(value: Json) -> str:
    text = rawjson.text_of(value)
    return value.decode() if text is None else text


def _too_long() -> StepFailure:
    limit = f"{limits.QUERY_URL_LENGTH:,} characters"
    return StepFailure("input_too_large", f"the input makes a URL over the limit of {limit}")
