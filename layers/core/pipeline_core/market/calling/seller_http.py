"""The way to an agent. Only the origin of one that the operator added is called unguarded."""

from collections.abc import Mapping

from pipeline_core.infra.egress import Egress
from pipeline_core.infra.http import Http, Reply
from pipeline_core.infra.part import part
from pipeline_core.infra.redirects import follow, same_origin
from pipeline_core.language.entries import Agent
from pipeline_core.language.routing.messages import Message
from pipeline_core.protocol import limits

_ANY_TYPE = {"Accept": "application/json, */*;q=0.8"}


@part
class SellerHttp:
    """Its methods raise `Forbidden` or `HttpFailure`."""

    http: Http
    egress: Egress

    def send(
        self, agent: Agent, message: Message, credentials: Mapping[str, str], deadline: float
    ) -> Reply:
        """A payment or a token goes to the agent's own origin, and to no other."""
        at_home = same_origin(message.url, agent.url)
        json_only = agent.reply == "json" or agent.protocol == "distill"
        return (self.http if at_home and agent.trusted else self.egress).send(
            message.method,
            message.url,
            body=message.body,
            headers={**({} if json_only else _ANY_TYPE), **(credentials if at_home else {})},
            deadline=deadline,
            max_bytes=limits.AGENT_BODY_BYTES,
        )

    def fetch(
        self, agent: Agent, url: str, credentials: Mapping[str, str], deadline: float
    ) -> tuple[str, Reply]:
        return follow(lambda hop: self.send(agent, Message("GET", hop), credentials, deadline), url)
