"""Sending a finished task to its callback URL, at least once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pipeline_core.domain.plan import Callback
from pipeline_core.domain.task import Task
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import HttpFailure
from pipeline_core.infra.retry import Backoff
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.protocol.webhooks import delivery_headers
from pipeline_core.runtime.dead_letters import DeadLetters
from pipeline_core.services.report import render_status
from pipeline_core.store.agenda import Agenda
from pipeline_core.store.contents import Library
from pipeline_core.store.tasks import Tasks

ATTEMPT_SECONDS = 10
_ATTEMPTS = Backoff(first=1, longest=2, tries=3)


@dataclass(frozen=True)
class SendWebhook:
    tasks: Tasks
    library: Library
    agenda: Agenda
    dead_letters: DeadLetters
    egress: Egress
    operator_secret: Callable[[], str]
    clock: Clock

    def deliver(self, task_id: str) -> None:
        task = log_as(self.tasks.require(task_id))
        if task.webhook != "owed" or not task.plan.callback:
            return
        if problem := self._send(task, task.plan.callback):
            give_up(task, problem, self.agenda, self.dead_letters, self.clock.now())
        else:
            self._mark_delivered(task)

    def redeliver(self, task_id: str) -> str | None:
        """The operator's resend. Returns what went wrong, if anything did."""
        task = self.tasks.load(task_id)
        if not (task and task.kept and task.kept.callback and task.webhook):
            return "there is no finished task with a callback under this id, or its data is erased"
        if not (problem := self._send(log_as(task), task.kept.callback)):
            self._mark_delivered(task)
        return problem

    def _send(self, task: Task, callback: Callback) -> str | None:
        body = render_status(self.library.open(task))
        secret = callback.secret or self.operator_secret()
        problem = None
        for attempt in _ATTEMPTS.attempts(self.clock):
            headers = delivery_headers(task.id, task.status, body, secret, self.clock.now())
            problem = self._attempt(callback.url, headers, body)
            logger.info("Webhook attempt", attempt=attempt, problem=problem)
            if problem is None:
                break
        return problem

    def _attempt(self, url: str, headers: dict[str, str], body: bytes) -> str | None:
        deadline = self.clock.now() + ATTEMPT_SECONDS
        try:
            reply = self.egress.send(
                "POST", url, headers=headers, body=body, deadline=deadline, max_bytes=0
            )
        except Forbidden as forbidden:
            return f"the URL {forbidden}"
        except HttpFailure as failure:
            return str(failure)
        return None if reply.ok else f"HTTP {reply.status}"

    def _mark_delivered(self, task: Task) -> None:
        delivered = replace(task.delivery, fate="delivered", changed_at=int(self.clock.now()))
        self.agenda.note(task, delivered)
        measure(WebhooksDelivered=1, WebhooksDeadLettered=0)


def give_up(task: Task, problem: str, agenda: Agenda, letters: DeadLetters, now: float) -> None:
    """The letter goes first: a second one does no harm, and a missing one is never noticed."""
    letters.post(task, problem, now)
    agenda.note(task, replace(task.delivery, fate="dead", changed_at=int(now)))
    measure(WebhooksDelivered=0, WebhooksDeadLettered=1)
