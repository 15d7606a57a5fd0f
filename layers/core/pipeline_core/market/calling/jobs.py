"""Slow sellers, which accept a job and are then polled, unpaid, for the result."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pipeline_core.infra import redirects
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import HttpFailure, Reply, TimedOut
from pipeline_core.language.entries import Agent
from pipeline_core.market.calling import failures
from pipeline_core.market.calling.buying import Answer
from pipeline_core.market.calling.error_text import explain
from pipeline_core.market.calling.job_records import Record
from pipeline_core.market.calling.replies import read_body
from pipeline_core.market.calling.seller_http import SellerHttp
from pipeline_core.market.job import Job
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import StepFailure, one_line, quoted

_LINK_HEADERS = ("operation-location", "azure-asyncoperation", "location")
_PAUSE_SECONDS = (1, 300)
_YOUNG_SECONDS = 30  # a new job may not have reached every one of its seller's servers


@dataclass(frozen=True)
class Pending:
    seconds: float  # until the next poll
    answered: bool  # or else this poll failed, in a way that may pass


class FailedAtOnce(StepFailure):
    """The seller made no job of it, and its answer says that the work failed."""


def find_job(agent: Agent, answer: Answer, now: float) -> Job | None:
    """None if the answer is a result. Raises `StepFailure` if it is none, and can't be polled."""
    reply, record = answer.reply, _record(agent, answer.reply)
    places = [record.text_at(agent.poll.url), *map(reply.headers.get, _LINK_HEADERS), *record.links]
    url = _at_home(agent, answer.url, places)
    stage = record.after_acceptance(url) if reply.status == 202 else record.after_payment(url)
    if stage == "done":
        return None
    if stage == "failed":
        failure = _failure(record, reply)
        raise failure if reply.status == 202 else FailedAtOnce(failure.code, str(failure))
    if url is None:
        problem = "The agent's job is not finished, and it gave nothing to poll at its own origin"
        raise StepFailure("job_unfinished", problem + _last_status(record))
    token = record.text_at(agent.poll.token) or ""
    usable = token.isascii() and token.isprintable() and len(token) <= limits.URL_LENGTH
    pause = _pause(0, reply.retry_after)
    return Job(url=url, token=token.strip() if usable else "", began=now, pause=pause)


def poll(
    seller_http: SellerHttp,
    agent: Agent,
    job: Job,
    now: float,
    patience: float = limits.JOB_SECONDS,
) -> Reply | Pending:
    """`patience` is the seconds that the job may take. Raises `StepFailure`."""
    age, retry_after, last_status, answered = now - job.began, 0.0, "", False
    bearer = {"Authorization": f"Bearer {job.token}"} if job.token else {}
    deadline = now + agent.timeout_seconds
    try:
        url, reply = seller_http.fetch(agent, job.url, bearer, deadline)
        if reply.ok:
            record = _record(agent, reply)
            stage, last_status = record.after_poll(job.url), _last_status(record)
            if stage == "failed":
                raise _failure(record, reply)
            if stage == "done" and (elsewhere := _at_home(agent, url, [record.result_link])):
                _, reply = seller_http.fetch(agent, elsewhere, bearer, deadline)
            if stage == "done" and reply.ok and reply.status != 202:
                return reply
        retry_after = reply.retry_after
        if not (answered := reply.ok or (reply.status == 404 and age < _YOUNG_SECONDS)):
            _bear(failures.from_reply(reply, paid=False))
    except TimedOut:
        pass
    except (HttpFailure, Forbidden) as failure:
        _bear(failures.from_silence(failure, agent))
    if age >= patience:
        waited = f"{patience / 60:g} minutes" if patience >= 600 else f"{patience:g} s"
        message = f"The agent's job was not done after {waited}"
        raise StepFailure("agent_timeout", message + last_status)
    return Pending(min(_pause(age, retry_after), patience - age), answered)


def _bear(failed: failures.FailedTry) -> None:
    if failed.tries == 1:
        raise StepFailure(failed.failure.code, f"Polling the agent's job: {failed.failure}")


def _pause(age: float, retry_after: float) -> float:
    """Each poll costs money, so a result may be late by up to half the time that it took."""
    shortest, longest = _PAUSE_SECONDS
    return max(shortest, min(age / 2, longest), min(retry_after, limits.JOB_SECONDS))


def _record(agent: Agent, reply: Reply) -> Record:
    with suppress(StepFailure):
        if reply.body.strip():
            content_type = reply.headers.get("content-type", "")
            return Record(agent.poll, read_body(agent, reply.body, content_type))
    return Record(agent.poll, None)


def _at_home(agent: Agent, base: str, places: Iterable[str | None]) -> str | None:
    """The first that is on the agent's own origin."""
    for place in filter(None, places):
        with suppress(Forbidden):
            url = redirects.join(base, place)
            if redirects.same_origin(url, agent.url) and len(url) <= limits.QUERY_URL_LENGTH:
                return url
    return None


def _failure(record: Record, reply: Reply) -> StepFailure:
    reason = explain(reply.body) or f"its status is {one_line(record.status, 40) or 'not given'}"
    work = "own workflow" if record.document and "final_output" in record.document.fields else "job"
    return StepFailure("agent_error", f"The agent's {work} failed: {reason}")


def _last_status(record: Record) -> str:
    return f". Its last status was {quoted(record.status)}" if record.status else ""
