"""Asking a service for its terms without paying: to write its registry entry, or to check one."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from httpx import InvalidURL

from pipeline_core.infra.http import Http, HttpFailure, Reply
from pipeline_core.planning.entries import Agent
from pipeline_core.planning.messages import with_query
from pipeline_core.planning.registry import Registry
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.networks import Network, usdc
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.terms import Challenge, payable_terms, pinned_terms, read_challenge

_PROBE_SECONDS = 15
_TYPES = ("string", "integer", "number", "boolean", "object", "array")


class ProbeFailed(Exception):
    """The message continues a sentence: "The service ..."."""


class FieldsRefused(ProbeFailed):
    """The route is there, and other fields might get further."""


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    mend: str | None = None  # what to do, if something is wrong

    @property
    def ok(self) -> bool:
        return self.mend is None


def describe_service(
    url: str, network: Network, protocol: str | None, sample: Json
) -> dict[str, Any]:
    """A registry entry for whatever answers at `url`."""
    method = "GET" if protocol == "query" else "POST"
    reply = _ask(method, url, sample)
    refused = _refuses_fields(method, url, reply)
    if protocol is None and reply.status in (404, 405, 501) and not refused:
        method, reply = "GET", _ask("GET", url, sample)
        refused = _refuses_fields(method, url, reply)
    if refused:
        words = one_line(reply.body.decode(errors="replace"), 200) or "no reason given"
        raise FieldsRefused(f"answered a {method} with HTTP {reply.status} ({words})")
    entry: dict[str, Any] = {
        "url": url,
        "protocol": protocol or ("query" if method == "GET" else "json"),
    }
    if reply.ok:
        _check_json(reply)
        return entry | {"max_price": 0}
    challenge = _challenge(reply)
    try:
        terms = payable_terms(challenge, network)[0]
    except StepFailure as refusal:
        raise ProbeFailed(f"can't be paid: {refusal}") from None
    schema = _input_schema(challenge)
    if "distill_version" in _at(schema, "properties") and protocol in (None, "distill"):
        entry["protocol"], schema = "distill", _at(schema, "properties", "payload")
    entry |= {"network": network.id, "pay_to": terms.offer.pay_to, "max_price": terms.price}
    if terms.description:
        entry["description"] = one_line(terms.description)
    return entry | {"inputs": _inputs(schema)}


def check_agents(registry: Registry, network: Network) -> Iterator[Finding]:
    with ThreadPoolExecutor(8) as pool:
        yield from pool.map(lambda name: _check(name, registry[name], network), registry)


def _check(agent_id: str, agent: Agent, network: Network) -> Finding:
    if agent.builtin:
        return Finding(agent_id, "runs in the stack, and is free")
    refresh = (
        f"If you accept that, run `pipeline agents add {agent_id} URL --file FILE` and deploy."
    )
    method = "GET" if agent.protocol == "query" else "POST"
    try:
        reply = _ask(method, agent.url, Json(b"{}"))
        if reply.ok:
            _check_json(reply)
            if agent.max_price:
                return Finding(agent_id, "has changed its terms: it answers unpaid", refresh)
            return Finding(agent_id, "is up, and free")
        if not agent.max_price and _refuses_fields(method, agent.url, reply):
            return Finding(agent_id, f"is up, and gives HTTP {reply.status} to an empty request")
        if reply.status in (400, 422):  # it read our empty request before any paywall
            return Finding(agent_id, "is up, but shows no terms to an empty request")
        terms = pinned_terms(_challenge(reply), network, agent.pay_to, agent.max_price)
    except ProbeFailed as failure:
        mend = 'Correct its "url" in your registry file, or set "enabled": false, and deploy.'
        return Finding(agent_id, f"is down: it {failure}", mend)
    except StepFailure as refusal:
        return Finding(agent_id, f"has changed its terms: {refusal}", refresh)
    pin = "as pinned"
    if terms.price < agent.max_price:
        pin = f"under its maximum of {usdc(agent.max_price)}"
    return Finding(agent_id, f"asks {usdc(terms.price)} USDC, {pin}")


def _refuses_fields(method: str, url: str, reply: Reply) -> bool:
    """A handler that misses a field may say so, crash, or find nothing to answer with."""
    if reply.status == 404:  # only a route that exists lists its methods
        with suppress(HttpFailure):
            options = Http().send("OPTIONS", url, deadline=time.time() + _PROBE_SECONDS)
            return method in options.headers.get("allow", "").upper()
    return reply.status in (400, 422, 500)


def _ask(method: str, url: str, sample: Json) -> Reply:
    deadline = time.time() + _PROBE_SECONDS
    try:
        if method == "GET":
            return Http().send("GET", with_query(url, sample.fields), deadline=deadline)
        return Http().send("POST", url, body=sample, deadline=deadline)
    except (HttpFailure, StepFailure) as failure:
        raise ProbeFailed(f"gave no answer ({failure})") from None
    except (InvalidURL, UnicodeError):
        raise ProbeFailed("has a URL whose host or port is not valid") from None


def _check_json(reply: Reply) -> None:
    try:
        rawjson.parse(reply.body)
    except rawjson.InvalidJson:
        raise ProbeFailed(f"answered HTTP {reply.status} with something other than JSON") from None


def _challenge(reply: Reply) -> Challenge:
    if reply.status != 402:
        raise ProbeFailed(f"answered HTTP {reply.status}, not 402")
    if (challenge := read_challenge(reply.headers, reply.body)) is None:
        raise ProbeFailed("answered 402 without x402 terms")
    return challenge


def _input_schema(challenge: Challenge) -> dict[str, Any]:
    request = _at(challenge.extensions, "bazaar", "schema", "properties", "input", "properties")
    return _at(request, "body") or _at(request, "queryParams")


def _inputs(schema: dict[str, Any]) -> dict[str, Any]:
    required = schema.get("required")
    inputs: dict[str, dict[str, Any]] = {}
    for name in _at(schema, "properties"):
        field = _at(schema, "properties", name)
        inputs[name] = {"type": field["type"] if field.get("type") in _TYPES else "any"}
        if isinstance(required, list) and name in required:
            inputs[name]["required"] = True
        if isinstance(field.get("description"), str):
            inputs[name]["description"] = one_line(field["description"])
    return inputs


def _at(document: Any, *path: str) -> dict[str, Any]:
    """A stranger's schema may have any shape."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}
