"""Sellers that a caller names, as entries of their own task's registry."""

import hashlib
import re
from urllib.parse import urlsplit

from pydantic import ValidationError

from pipeline_core.language.entries import Agent
from pipeline_core.language.plan import Choice
from pipeline_core.language.registry import Registry, look_up
from pipeline_core.protocol.errors import bad_request, one_line
from pipeline_core.protocol.workflow import Seller


def choose(
    wanted: str | Seller, place: str, registry: Registry, agents: dict[str, Agent]
) -> Choice:
    """One of a step's choices. Its entry is added to `agents`."""
    if isinstance(wanted, str):
        agents[wanted] = look_up(wanted, place, registry)
        return Choice(agent=wanted, ceiling=agents[wanted].max_price)
    if problem := _unfilled(wanted.url):
        raise bad_request("invalid_seller", f"{place}: the seller's url {problem}.")
    # The price is left out, so that a resume which raises it still reuses the calls.
    identity = f"{wanted.method} {wanted.url} {wanted.pay_to}".encode(errors="replace")
    agent_id = f"seller-{hashlib.sha256(identity).hexdigest()[:24]}"
    highest = max(wanted.max_price, agents[agent_id].max_price if agent_id in agents else 0)
    try:
        agents[agent_id] = Agent.model_validate(
            wanted.model_dump() | {"max_price": highest, "named": True}
        )
    except ValidationError as error:
        problem = error.errors()[0].get("ctx", {}).get("error", "is not valid")
        raise bad_request("invalid_seller", f"{place}: the seller's url {problem}.") from None
    shown = urlsplit(wanted.url)._replace(query="", fragment="").geturl()
    return Choice(agent=agent_id, ceiling=wanted.max_price, url=one_line(shown, 200))


def _unfilled(url: str) -> str | None:
    """Braces that nothing would fill, and that would be sent and paid for as they stand."""
    if "{{" in url:
        return "can't hold a template. Write {name} in its path, and set name in the step's input"
    if re.search(r"=\{\w+\}(&|$)", urlsplit(url).query):
        return "can have a {name} only in its path. A GET's input is sent as its query"
    return None
