"""The way to an agent. Only the origin of one that the operator added is called unguarded."""

from collections.abc import Mapping
from dataclasses import replace

from pipeline_core.infra.egress import Egress
from pipeline_core.infra.http import Http, Reply
from pipeline_core.infra.part import part
from pipeline_core.infra.redirects import follow, same_origin
from pipeline_core.language.entries import Agent, WithHeaders
from pipeline_core.language.routing.messages import Message
from pipeline_core.protocol import limits

_ANY_TYPE = {"Accept": "application/json, */*;q=0.8"}
_REPLACEABLE = ("Accept", "Authorization", "Content-Type", "User-Agent")  # which we set too
_SHORTEST_SECRET = 8


@part
class SellerHttp:
    """Its methods raise `Forbidden` or `HttpFailure`."""

    http: Http
    egress: Egress

    def send(
        self, agent: Agent, message: Message, credentials: Mapping[str, str], deadline: float
    ) -> Reply:
        """A payment, a token or a caller's header goes to the agent's own origin alone."""
        at_home = same_origin(message.url, agent.url)
        json_only = agent.reply == "json" or agent.protocol == "distill"
        credentials = {**_callers_headers(agent), **credentials}
        reply = (self.http if at_home and agent.trusted else self.egress).send(
            message.method,
            message.url,
            body=message.body,
            headers={**({} if json_only else _ANY_TYPE), **(credentials if at_home else {})},
            deadline=deadline,
            max_bytes=limits.AGENT_BODY_BYTES,
        )
        if reply.ok or reply.status == 402:  # an answer and terms must stay as they are
            return reply
        return replace(reply, body=without_secrets(agent, reply.body))

    def fetch(
        self, agent: Agent, url: str, credentials: Mapping[str, str], deadline: float
    ) -> tuple[str, Reply]:
        return follow(lambda hop: self.send(agent, Message("GET", hop), credentials, deadline), url)


def without_secrets(agent: Agent, text: bytes) -> bytes:
    """A seller that refuses a key often quotes it, with or without a word such as Bearer."""
    words = {word for value in _callers_headers(agent).values() for word in (value, *value.split())}
    for word in sorted(words, key=len, reverse=True):
        if len(word) >= _SHORTEST_SECRET:
            text = text.replace(word.encode(), b"[hidden]")
    return text


def _callers_headers(agent: Agent) -> dict[str, str]:
    written = agent.headers if isinstance(agent, WithHeaders) else {}
    return {n.title() if n.title() in _REPLACEABLE else n: value for n, value in written.items()}
