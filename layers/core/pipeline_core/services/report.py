"""The status object: what polling returns and what a webhook carries."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pipeline_core.domain.account import Account, Transfer
from pipeline_core.domain.task import Record
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json


def timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def render_status(record: Record, outputs: Sequence[Json]) -> Json:
    """`outputs` are those of the completed steps, in order."""
    account, task = record.account, record.live
    steps = [
        {
            "agent": entry.agent,
            "status": step.status,
            "output": outputs[index] if step.output else None,
            "duration_ms": entry.duration_ms,
            **({"error": step.error} if step.error else {}),
            "payment": _step_payment(entry.payment),
        }
        for index, (step, entry) in enumerate(zip(task.steps, account.steps, strict=False))
    ]
    failure = {}
    if account.outcome in ("partial", "failed"):
        failure = {"failed_at": steps[-1]["agent"], "error": steps[-1]["error"]}
    return rawjson.dump(
        {
            "task_id": record.task_id,
            "session_id": task.session_id,
            "status": record.status,
            "pipeline": [entry.agent for entry in account.steps],
            **failure,
            "steps": steps,
            "final_output": outputs[-1] if account.outcome and outputs else None,
            "accumulated": _accumulate(outputs, task.session_id),
            "started_at": timestamp(account.created_at),
            "completed_at": timestamp(account.ended_at) if account.ended_at else None,
            "warnings": task.warnings,
            "payment": receipt(account),
        }
    )


def receipt(account: Account) -> dict[str, Any]:
    refund = None
    if account.refund:
        refund = _movement(account.refund)
    elif account.outcome and account.refund_due and account.charge.status == "paid":
        # The amount is settled once each step's authorization is used or has expired.
        refund = {"status": "pending", "amount": None, "transaction": None}
    return {
        **_movement(account.charge),
        "payer": account.charge.payer,
        "network": account.network,
        "refund": refund,
    }


def _step_payment(payment: Transfer | None) -> dict[str, Any] | None:
    return {**_movement(payment), "pay_to": payment.payee} if payment else None


def _movement(transfer: Transfer) -> dict[str, Any]:
    return {
        "status": transfer.status,
        "amount": transfer.amount,
        "transaction": transfer.transaction,
    }


def _accumulate(outputs: Sequence[Json], session_id: str) -> dict[str, Json]:
    accumulated = rawjson.merge(outputs)
    if "session_id" in accumulated:
        accumulated["session_id"] = rawjson.dump(session_id)
    return accumulated
