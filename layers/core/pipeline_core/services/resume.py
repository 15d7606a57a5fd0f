"""Starting from an ended task: its request, and the calls that need not be bought again."""

from dataclasses import dataclass, field, replace
from typing import Any

from pipeline_core.domain.account import Edition
from pipeline_core.domain.call import Call, Result, reuse_key
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.planning.lists import ListScript
from pipeline_core.planning.reuse import carry_over
from pipeline_core.planning.script import Script
from pipeline_core.planning.workflow_script import WorkflowScript
from pipeline_core.planning.workflows import Counts
from pipeline_core.protocol.errors import Rejection
from pipeline_core.protocol.networks import same_address
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.services.direct import Director, Directors
from pipeline_core.services.read_status import find_task
from pipeline_core.store.tasks import Tasks


@dataclass(frozen=True)
class Resumption:
    old: Director
    request: InvokeRequest  # with what it left out taken from the old task
    counts: Counts | None  # None if it has a payload of its own
    edition: Edition | None  # or canceling and resuming would get round an author's markup
    carried: dict[str, Call] = field(default_factory=dict)  # by their keys in the old task

    def carried_into(self, script: Script) -> "Resumption":
        """Unless a payload is to be compared: the price would tell anyone if it is the old one."""
        account = self.old.contents.task.account
        if self.counts is None or self.edition not in (None, account.edition):
            return self
        return replace(self, carried=carry_over(self.old.script, account, script))

    def check_payer(self, payer: str) -> None:
        if not same_address(payer, self.old.contents.task.account.charge.payer):
            message = "Only the wallet that paid for a task can resume it. Nothing was charged."
            raise Rejection(403, "not_your_task", message)

    def results(self) -> dict[str, Result]:
        """The old task's outputs, by their keys in the new. It needs copies, as it lives longer."""
        calls = self.old.contents.task.account.calls
        found = self.old.contents.results_of(k for k in calls if calls[k].status == "completed")
        results = {}
        for key, result in found.items():
            reused = result.model_copy(
                update={"reused": True, "sent": False, "transaction": None, "duration_ms": 0}
            )
            reused.input = result.input if self.request.debug else None
            if key in self.carried:
                results[self.carried[key].key] = reused
            elif result.digest:
                results[reuse_key(result.digest)] = reused
        return results


@part
class Resume:
    tasks: Tasks
    directors: Directors
    clock: Clock

    def __call__(self, request: InvokeRequest) -> Resumption:
        task = find_task(self.tasks, request.resume or "", self.clock.now())
        if not task.account.outcome:
            message = "That task is still running. Wait for it to end, or cancel it first."
            raise Rejection(409, "task_running", message)
        old = self.directors.open(task)
        inherited: dict[str, Any] = {"session_id": request.session_id or task.plan.session_id}
        edition, counts = None, None
        if not (request.pipeline or request.workflow):
            inherited, edition = inherited | _wiring(old.script), task.account.edition
        if request.payload == b"{}":
            inherited["payload"], counts = old.script.start.payload, _counts(old.script)
        return Resumption(old, request.model_copy(update=inherited), counts, edition)


def _wiring(script: ListScript | WorkflowScript) -> dict[str, Any]:
    if isinstance(script, ListScript):
        return {"pipeline": script.wiring}
    return {"workflow": script.workflow}


def _counts(script: ListScript | WorkflowScript) -> Counts:
    counts: dict[bytes, int] = {}
    if isinstance(script, WorkflowScript):
        for written, step in zip(script.workflow.steps, script.steps, strict=True):
            if written.for_each:
                counts[written.for_each] = max(step.slots, counts.get(written.for_each, 0))
    return counts
