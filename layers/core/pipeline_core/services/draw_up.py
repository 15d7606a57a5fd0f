"""Turning a quote into the task that is to be stored: its plan, and its account."""

from dataclasses import dataclass

from pipeline_core.domain.account import Account, Progress
from pipeline_core.domain.plan import Callback, Plan
from pipeline_core.domain.stored import Blob
from pipeline_core.domain.task import Task
from pipeline_core.domain.transfer import Transfer
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.settings import Settings
from pipeline_core.planning.pricing import REFUND_FEE
from pipeline_core.planning.registry import write_entries
from pipeline_core.protocol.rawjson import Json
from pipeline_core.services.quote import Quote
from pipeline_core.store.blobs import Blobs, blob_for

# Every call reads these two, so they are worth more room in the item than a payload is.
_INLINE_SCRIPT_BYTES = 32 * 1024


@dataclass(frozen=True)
class Draft:
    task: Task
    json: list[tuple[Blob, Json]]  # still to be stored


@dataclass(frozen=True)
class DrawUp:
    settings: Settings
    blobs: Blobs
    clock: Clock

    def __call__(self, task_id: str, quote: Quote, charge: Transfer) -> Draft:
        request, script, price = quote.request, quote.script, quote.price
        wiring, entries = request.wiring, write_entries(script.agents)
        plan = Plan(
            session_id=script.start.session_id,
            steps=script.steps,
            payload=blob_for(task_id, request.payload),
            wiring=blob_for(task_id, wiring, _INLINE_SCRIPT_BYTES),
            entries=blob_for(task_id, entries, _INLINE_SCRIPT_BYTES),
            warnings=quote.lasting_warnings,
            lifetime=self.settings.task_ttl_seconds,
            state_machine=self.settings.state_machine_arn,
        )
        if request.callback_url:
            plan.callback = Callback(url=request.callback_url, secret=request.callback_secret)
        account = Account(
            task_id=task_id,
            network=self.settings.network.id,
            created_at=self.clock.now(),
            charge=charge,
            budget=quote.cost,
            subsidy_reserved=max(0, quote.cost - price),
            refund_fee=REFUND_FEE if self.settings.refund_policy == "automatic" else None,
            steps=[Progress(agent=step.choices[0].agent) for step in script.steps],
        )
        values = [request.payload, wiring, entries]
        return Draft(Task(account, plan), list(zip(plan.blobs, values, strict=True)))

    def store(self, draft: Draft) -> None:
        for blob, value in draft.json:
            self.blobs.put(blob, value)
