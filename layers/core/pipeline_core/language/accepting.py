"""Which answers a workflow rejects when its step has no `accept`: those that are plainly none."""

import re

from pipeline_core.language.entries import Agent
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json

EMPTY = (b"false", b"null", b'""', b"[]", b"{}")

# The fields that describe an error, or the request that met it.
_ABOUT_AN_ERROR = re.compile(
    r"success|ok|errors?|(error|status|http)?(status|code|type|message|msg|description|details?)"
    r"|reason|title|hint|timestamp|(request|trace)id"
)


class NotJson(Json):
    """What stands for an answer that was text, a file or nothing at all."""


def objection(agent: Agent, answer: Json) -> str | None:
    """Words that follow "The answer"."""
    outputs = agent.outputs or []
    if is_only_an_error(agent, answer):
        return "reports an error and holds nothing else"
    if outputs and isinstance(answer, NotJson) and "content_type" not in outputs:
        return "is not JSON, though its agent declares outputs"
    if outputs and agent.trusted and answer.fields.keys().isdisjoint(outputs):
        return "has none of the outputs that its agent declares"
    return None


def is_only_an_error(agent: Agent, answer: Json) -> bool:
    said: dict[str, str] = {}
    for name, value in answer.fields.items():
        plain = re.sub(r"[_-]", "", name).lower()
        # To an agent that checks things, a list of errors is the result.
        if _ABOUT_AN_ERROR.fullmatch(plain) and not (
            plain == "errors" and name in (agent.outputs or ())
        ):
            said[plain] = (rawjson.text_of(value) or value.decode()).strip().lower()
        elif value == b"false" or value not in EMPTY:
            return False
    filled = {name for name, word in said.items() if word.encode() not in (*EMPTY, b"0")}
    if "true" in (said.get("success"), said.get("ok")):
        return False
    if said.get("success") == "false" or said.get("status") == "error":
        return True
    return not filled.isdisjoint(["error", "errors"])
