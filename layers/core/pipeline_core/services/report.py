"""The status object: what polling returns and what a webhook carries."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from pipeline_core.domain import call as calls
from pipeline_core.domain.account import Account
from pipeline_core.domain.call import Call, Result
from pipeline_core.domain.task import Task
from pipeline_core.protocol import answers, limits, rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.services.receipts import call_payment, receipt
from pipeline_core.store.contents import Contents

ALL_FIELDS: Set[str] = answers.TaskStatus.model_fields.keys()
_NEED_OUTPUTS = {"steps", "final_output", "accumulated", "warnings"}
_ENGINE_ERRORS = {
    calls.UNPAID: "The payment never settled, so nothing was charged and no agent was called.",
    calls.CANCELED: "The task was canceled",
    calls.STOPPED: "The task stopped before this had ended",
    calls.INTERNAL_ERROR: "Pipeline hit an internal error before this step ended",
    calls.OUTPUTS_TOO_LARGE: (
        f"The task's outputs pass the limit of {limits.describe(limits.TASK_OUTPUT_BYTES)}"
    ),
}


def render_status(contents: Contents, fields: Set[str] = ALL_FIELDS) -> Json:
    status = _Report.of(contents, with_json=not _NEED_OUTPUTS.isdisjoint(fields)).status()
    return rawjson.dump({name: value for name, value in status.wire().items() if name in fields})


def render_outline(contents: Contents) -> Json:
    """The status without its inputs and outputs, which costs no download."""
    return rawjson.dump(_Report.of(contents, with_json=False).status().wire())


def summary(task: Task) -> answers.Accepted:
    return answers.Accepted.model_construct(
        task_id=task.id, session_id=task.plan.session_id, status=task.status
    )


def error_of(failure: str | None, result: Result | None) -> str:
    return _ENGINE_ERRORS.get(failure or "") or (result and result.error) or ""


@dataclass(frozen=True)
class _Report:
    contents: Contents
    account: Account
    results: Mapping[str, Result]
    outputs: Mapping[int, Json]
    with_json: bool

    @classmethod
    def of(cls, contents: Contents, *, with_json: bool) -> "_Report":
        account = contents.task.account
        keys = {key for key, call in account.calls.items() if call.has_result}
        keys |= {s.cause for s in account.steps if s.cause and s.failure not in _ENGINE_ERRORS}
        results = contents.results_of(keys)
        outputs = contents.outputs(account, range(len(account.steps))) if with_json else {}
        return cls(contents, account, results, outputs, with_json)

    def status(self) -> answers.TaskStatus:
        task, account = self.contents.task, self.account
        steps = {
            index: self._step(index)
            for index, progress in enumerate(account.steps)
            if progress.status != "waiting" and task.status != "queued"
        }
        more: dict[str, Any] = {}
        if account.fees:
            more["step_ids"] = [step.id for step in task.plan.steps]
        if edition := account.edition:
            more["workflow"] = answers.Edition(name=edition.name, version=edition.version)
        if account.outcome in ("partial", "failed") and account.stop:
            culprit = steps[account.stop.step or 0]
            more |= {"failed_at": culprit.agent, "error": culprit.error}
            more |= {"failed_step": culprit.id, "error_code": account.stop.code}
        warnings = list(task.plan.warnings)
        warnings += (
            w for k in account.calls if k in self.results for w in self.results[k].warnings
        )
        try:
            final_output = self._final_output()
        except StepFailure as problem:
            final_output = None
            warnings.append(one_line(f"final_output is null, because {problem}."))
        return answers.TaskStatus.model_construct(
            **summary(task).wire(),
            pipeline=[step.choices[0].label for step in task.plan.steps],
            **more,
            steps=list(steps.values()),
            final_output=final_output,
            accumulated=_accumulate(self.outputs, task.plan.session_id),
            started_at=answers.moment(account.created_at),
            completed_at=answers.moment(account.ended_at) if account.ended_at else None,
            warnings=list(dict.fromkeys(warnings)),
            payment=receipt(account),
        )

    def _final_output(self) -> Json | None:
        plan, outputs = self.contents.task.plan, self.outputs
        if self.account.outcome in (None, "failed") or not self.with_json:
            return None
        if plan.output is None:
            return outputs[max(outputs)] if outputs else None
        from pipeline_core.planning.result import final_output  # a list's status needs no templates

        by_id = {step.id: outputs.get(index) for index, step in enumerate(plan.steps)}
        json = self.contents.json
        return final_output(json(plan.output), by_id, lambda: json(plan.payload))

    def _step(self, index: int) -> answers.StepStatus:
        plan, progress = self.contents.task.plan, self.account.steps[index]
        made, step = self.account.calls_of(index), plan.steps[index]
        last = made[-1] if made and step.max_items is None else None
        took_ms = (last.duration_ms or 0) if last and len(made) == 1 else progress.duration_ms
        more: dict[str, Any] = {}
        if error := error_of(progress.failure, self.results.get(progress.cause or "")):
            failed = self.account.calls.get(progress.cause or "")
            item = "" if failed is None or failed.item is None else f"Item {failed.item}: "
            more["error"] = item + error
        if made and all(call.reused for call in made):
            more["reused"] = True
        if step.max_items is not None and progress.items is not None:
            more["items"] = progress.items
        if self.account.fees or plan.debug:
            alone = len(step.choices) == 1 and step.max_items is None
            more["needs"] = [plan.steps[earlier].id for earlier in step.waits]
            more["started_at"] = (
                answers.moment(progress.started_at) if progress.started_at else None
            )
            more["calls"] = [self._call(call) for call in made if _was_made(call, alone=alone)]
        return answers.StepStatus.model_construct(
            id=step.id,
            agent=step.choices[last.choice if last else 0].label,
            status=progress.status,  # type: ignore[arg-type]  # a waiting step is not shown
            output=self.outputs.get(index),
            duration_ms=took_ms if progress.ended else None,
            payment=call_payment(last) if last else None,
            **more,
        )

    def _call(self, call: Call) -> answers.CallStatus:
        result, more = self.results.get(call.key), dict[str, Any]()
        if call.reused:
            more["reused"] = True
        if call.status != "running" and not call.sent:
            more["sent"] = False
        if result and result.input and self.with_json:
            more["input"] = self.contents.json(result.input)
        return answers.CallStatus.model_construct(
            agent=self.contents.task.plan.steps[call.step].choices[call.choice].label,
            item=call.item,
            status=call.status,
            started_at=answers.moment(call.started_at) if call.started_at else None,
            duration_ms=call.duration_ms,
            payment=call_payment(call),
            error=error_of(call.failure, result) or None,
            **more,
        )


def _was_made(call: Call, *, alone: bool) -> bool:
    """One that failed unsent is listed only where its step's own error would not tell of it."""
    return call.sent or call.status != "failed" or not (alone or call.cut_short)


def _accumulate(outputs: Mapping[int, Json], session_id: str) -> dict[str, Json]:
    accumulated = rawjson.merge(outputs.values())
    if "session_id" in accumulated:
        accumulated["session_id"] = rawjson.dump(session_id)
    return accumulated
