"""The status object: what polling returns and what a webhook carries."""

from collections.abc import Mapping
from typing import Any

from pipeline_core.domain import call as calls
from pipeline_core.domain.account import Account
from pipeline_core.domain.call import Call, Result
from pipeline_core.domain.task import Task
from pipeline_core.domain.transfer import Transfer
from pipeline_core.protocol import answers, limits, rawjson
from pipeline_core.protocol.rawjson import Json
from pipeline_core.store.contents import Contents

_ENGINE_ERRORS = {
    calls.UNPAID: "The payment never settled, so nothing was charged and no agent was called.",
    calls.CANCELED: "The task was canceled",
    calls.STOPPED: "The task stopped before this had ended",
    calls.INTERNAL_ERROR: "Pipeline hit an internal error before this step ended",
    calls.OUTPUTS_TOO_LARGE: (
        f"The task's outputs pass the limit of {limits.describe(limits.TASK_OUTPUT_BYTES)}"
    ),
}


def render_status(contents: Contents) -> Json:
    account = contents.task.account
    results = contents.results_of(_result_keys(account))
    return _render(contents.task, results, contents.outputs(account, range(len(account.steps))))


def render_outline(contents: Contents) -> Json:
    """The status without its outputs, which costs no download."""
    return _render(contents.task, contents.results_of(_result_keys(contents.task.account)), {})


def summary(task: Task) -> answers.Accepted:
    return answers.Accepted.model_construct(
        task_id=task.id, session_id=task.plan.session_id, status=task.status
    )


def receipt(account: Account) -> answers.Receipt:
    refund = None
    if account.written_off and not account.refunded:
        refund = answers.Movement.model_construct(
            status="unpaid", amount=account.refund_due, transaction=None
        )
    elif account.refund:
        refund = answers.Movement.model_construct(**_movement(account.refund))
    elif account.outcome and account.refund_due and account.charge.status == "paid":
        # The amount is settled once each call's authorization is used or has expired.
        refund = answers.Movement.model_construct(status="pending", amount=None, transaction=None)
    return answers.Receipt.model_construct(
        **_movement(account.charge),
        payer=account.charge.payer,
        network=account.network,
        refund=refund,
    )


def error_of(failure: str | None, result: Result | None) -> str:
    return _ENGINE_ERRORS.get(failure or "") or (result and result.error) or ""


def _result_keys(account: Account) -> set[str]:
    causes = (step.cause for step in account.steps if step.failure not in calls.ENGINE_FAILURES)
    return {*(key for key, call in account.calls.items() if call.has_result), *filter(None, causes)}


def _render(task: Task, results: Mapping[str, Result], outputs: Mapping[int, Json]) -> Json:
    account, plan = task.account, task.plan
    steps = {
        index: _step(task, index, results, outputs.get(index))
        for index, progress in enumerate(account.steps)
        if progress.status != "waiting" and task.status != "queued"
    }
    failure: dict[str, Any] = {}
    if account.outcome in ("partial", "failed") and account.stop and account.stop.step is not None:
        culprit = steps[account.stop.step]
        failure = {"failed_at": culprit.agent, "error": culprit.error}
    warnings = (text for key in account.calls if key in results for text in results[key].warnings)
    status = answers.TaskStatus.model_construct(
        **summary(task).wire(),
        pipeline=[step.agent for step in account.steps],
        **failure,
        steps=list(steps.values()),
        final_output=outputs[max(outputs)] if account.outcome and outputs else None,
        accumulated=_accumulate(outputs, plan.session_id),
        started_at=answers.moment(account.created_at),
        completed_at=answers.moment(account.ended_at) if account.ended_at else None,
        warnings=list(dict.fromkeys([*plan.warnings, *warnings])),
        payment=receipt(account),
    )
    return rawjson.dump(status.wire())


def _step(
    task: Task, index: int, results: Mapping[str, Result], output: Json | None
) -> answers.StepStatus:
    progress = task.account.steps[index]
    made = task.account.calls_of(index)
    error = error_of(progress.failure, results.get(progress.cause or ""))
    return answers.StepStatus.model_construct(
        agent=made[-1].agent if made else progress.agent,
        status=progress.status,  # type: ignore[arg-type]  # a waiting step is not shown
        output=output,
        duration_ms=(made[-1].duration_ms or 0 if made else 0) if progress.ended else None,
        **({"error": error} if error else {}),  # type: ignore[arg-type]
        payment=_call_payment(made[-1]) if made else None,
    )


def _call_payment(call: Call) -> answers.StepPayment | None:
    if call.payment is None:
        return None
    return answers.StepPayment.model_construct(**_movement(call.payment), pay_to=call.payment.payee)


def _movement(transfer: Transfer) -> dict[str, Any]:
    return transfer.model_dump(include={"status", "amount", "transaction"})


def _accumulate(outputs: Mapping[int, Json], session_id: str) -> dict[str, Json]:
    accumulated = rawjson.merge(outputs.values())
    if "session_id" in accumulated:
        accumulated["session_id"] = rawjson.dump(session_id)
    return accumulated
