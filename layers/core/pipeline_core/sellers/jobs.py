"""Slow sellers, which answer 202 and are then polled, unpaid, for the result."""

from contextlib import suppress

from pipeline_core.domain.call import Job
from pipeline_core.infra import redirects
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import HttpFailure, Reply, TimedOut
from pipeline_core.planning.complaints import explain
from pipeline_core.planning.entries import Agent
from pipeline_core.planning.replies import read_body
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.sellers import setbacks
from pipeline_core.sellers.buying import Answer
from pipeline_core.sellers.courier import Courier

_URL_FIELDS = ("status_url", "statusUrl", "poll_url")
_PAUSE_SECONDS = (1, 60)
_YOUNG_SECONDS = 30  # a new job may not have reached every one of its seller's servers


def find_job(agent: Agent, answer: Answer, now: float) -> Job | None:
    """None if the answer is a result. Raises `StepFailure` if there is nothing to poll."""
    if answer.reply.status != 202:
        return None
    body = _document(agent, answer.reply)
    places = [_text_at(body, agent.poll.url), answer.reply.headers.get("location")]
    for place in filter(None, [*places, *(_text_at(body, name) for name in _URL_FIELDS)]):
        with suppress(Forbidden):
            url = redirects.join(answer.url, place)
            if redirects.same_origin(url, agent.url) and len(url) <= limits.QUERY_URL_LENGTH:
                token = _text_at(body, agent.poll.token) or ""
                usable = token.isascii() and token.isprintable() and len(token) <= limits.URL_LENGTH
                pause = _pause(0, answer.reply.retry_after)
                return Job(url=url, token=token.strip() if usable else "", began=now, pause=pause)
    raise StepFailure("job_unfinished", "The agent's job is not done, and it gave nothing to poll")


def poll(courier: Courier, agent: Agent, job: Job, now: float) -> Reply | float:
    """The result, or the seconds to wait before asking again. Raises `StepFailure`."""
    age, retry_after = now - job.began, 0.0
    bearer = {"Authorization": f"Bearer {job.token}"} if job.token else {}
    try:
        _, reply = courier.fetch(agent, job.url, bearer, now + agent.timeout_seconds)
        if reply.ok and reply.status != 202 and not _is_pending(agent, reply):
            return reply
        retry_after = reply.retry_after
        if not (reply.ok or (reply.status == 404 and age < _YOUNG_SECONDS)):
            _bear(setbacks.from_reply(reply, paid=False))
    except TimedOut:
        pass
    except (HttpFailure, Forbidden) as failure:
        _bear(setbacks.from_silence(failure, agent))
    if age >= limits.JOB_SECONDS:
        message = f"The agent's job was not done after {limits.JOB_SECONDS // 60} minutes"
        raise StepFailure("agent_timeout", message)
    return min(_pause(age, retry_after), limits.JOB_SECONDS - age)


def _bear(setback: setbacks.Setback) -> None:
    if setback.tries == 1:
        raise StepFailure(setback.failure.code, f"Polling the agent's job: {setback.failure}")


def _is_pending(agent: Agent, reply: Reply) -> bool:
    word = (_text_at(_document(agent, reply), agent.poll.status) or "").strip().lower()
    if word in map(str.lower, agent.poll.failed):
        reason = explain(reply.body) or f"its status is {one_line(word, 40)}"
        raise StepFailure("agent_error", f"The agent's job failed: {reason}")
    return word in map(str.lower, agent.poll.pending)


def _pause(age: float, retry_after: float) -> float:
    """Ask often while a job is young, and less often as it ages."""
    shortest, longest = _PAUSE_SECONDS
    return max(shortest, min(age / 5, longest), min(retry_after, limits.JOB_SECONDS))


def _document(agent: Agent, reply: Reply) -> Json | None:
    with suppress(StepFailure):
        return read_body(agent, reply.body, reply.headers.get("content-type", ""))
    return None


def _text_at(document: Json | None, place: str | None) -> str | None:
    if place is None:
        return None
    path = rawjson.tokens(place) if place.startswith("/") else [place]
    return rawjson.text_of(rawjson.find(document, path))
