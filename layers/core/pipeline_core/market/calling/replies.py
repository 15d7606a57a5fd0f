"""From an agent's successful answer to its output."""

import base64

from pipeline_core.language.accepting import NotJson
from pipeline_core.language.entries import Agent
from pipeline_core.language.routing.gates import stop_reason
from pipeline_core.market.calling.error_text import reason_in
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.charsets import as_utf8, read_content_type
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json

_WRAPPERS = 2  # the run object and the envelope don't count towards an output's depth
_IN_LINES = ("csv", "ndjson", "jsonl")  # text, even when there is one line and it is valid JSON
_TEXTUAL = ("xml", "yaml", "javascript", "x-www-form-urlencoded", *_IN_LINES)


def decode(agent_id: str, agent: Agent, body: bytes, content_type: str = "") -> Json:
    """Some agents report their failures in a 2xx too."""
    output = read_body(agent, body, content_type)
    if agent.protocol == "distill":
        output = _unwrap(output)
    if agent.fails_unless and (stop := stop_reason(agent_id, output, agent.fails_unless)):
        raise StepFailure("agent_error", stop)
    return output


def read_body(agent: Agent, body: bytes, content_type: str) -> Json:
    enveloped = agent.protocol == "distill"
    media, charset = read_content_type(content_type)
    text, insisted = as_utf8(body, charset), enveloped or agent.reply == "json"
    if not (body or insisted):
        return NotJson(b"{}")
    declared = insisted or media.endswith(("/json", "+json"))
    # Many sellers send JSON as text/plain or text/html, but a page that says "42" is text.
    opens = (text or b"").lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")
    if declared or not media or (opens and not media.endswith(_IN_LINES)):
        try:
            return rawjson.parse(text or body, nesting=limits.NESTING + _WRAPPERS * enveloped)
        except rawjson.InvalidJson as error:
            if declared:
                raise StepFailure("bad_reply", f"The agent's answer {error}") from None
    if text is not None and (not media or media.startswith("text/") or media.endswith(_TEXTUAL)):
        shown = one_line(media or "text/plain", 100)
        return NotJson(rawjson.dump({"text": text.decode("utf-8-sig"), "content_type": shown}))
    shown, encoded = one_line(media or "application/octet-stream", 100), base64.b64encode(body)
    return NotJson(
        rawjson.dump({"content_type": shown, "size": len(body), "base64": encoded.decode()})
    )


def _unwrap(reply: Json) -> Json:
    envelope = reply.fields
    if "run_id" in envelope and "distill_version" not in envelope and "output" in envelope:
        # Some agents nest the envelope in a run object, which says "succeeded" regardless.
        envelope = envelope["output"].fields
    if rawjson.text_of(envelope.get("status")) in ("error", "failed"):
        reason = reason_in(envelope.get("output", Json(b"{}")).fields) or reason_in(envelope)
        raise StepFailure("agent_error", f"The agent reported an error: {reason or 'no reason'}")
    if "output" not in envelope:
        raise StepFailure("bad_reply", "The agent's answer is not a Distill envelope")
    return envelope["output"]
