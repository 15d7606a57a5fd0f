"""Accounts, summed up: one by one, all together, by agent and by workflow."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low
from typing import Any

from pipeline_core.protocol.answers import timestamp
from pipeline_core.runs.model.account import Account
from pipeline_core.runs.model.call import Call

Row = dict[str, Any]


def has_failed(account: Account) -> bool:
    return account.outcome in ("partial", "failed")


def workflow_of(account: Account) -> str:
    """In the dashboard's words."""
    return account.edition.name if account.edition else "(workflow)" if account.fees else "(list)"


def money(accounts: Sequence[Account]) -> dict[str, int]:
    """What has moved so far."""
    revenue = sum(account.charge.moved for account in accounts)
    spent = {
        "cost": sum(account.cost for account in accounts),
        "refunds": sum(account.refunded for account in accounts),
        "payouts": sum(account.payout.moved for account in accounts if account.payout),
    }
    return {"revenue": revenue, **spent, "margin": revenue - sum(spent.values())}


def outline(account: Account) -> Row:
    stop = account.stop if has_failed(account) else None
    return {
        "task_id": account.task_id,
        "status": account.outcome or ("running" if account.begun else "queued"),
        "workflow": workflow_of(account),
        "version": account.edition.version if account.edition else None,
        "started_at": timestamp(account.created_at),
        "ended_at": timestamp(account.ended_at) if account.ended_at else None,
        "error_code": stop.code if stop else None,
        "failed_at": account.agent_of(stop.step) if stop and stop.step is not None else None,
        "payer": account.charge.payer,
        **money([account]),
        "closed": account.closed,
    }


def by_agent(accounts: Sequence[Account]) -> list[Row]:
    """The costliest first. Revenue is left out, since a task earns it and not one of its calls."""
    groups: dict[str, list[Call]] = defaultdict(list)
    for call in (call for account in accounts for call in account.calls.values() if call.sent):
        groups[call.agent].append(call)
    rows = [_agent(agent, calls) for agent, calls in sorted(groups.items())]
    return sorted(rows, key=lambda row: -row["cost"])


def _agent(agent: str, calls: list[Call]) -> Row:
    judged = [call for call in calls if not call.cut_short]
    times = [call.duration_ms for call in judged if call.duration_ms is not None]
    return {
        "agent": agent,
        "calls": len(calls),
        "failed": sum(call.status == "failed" for call in judged),
        "median_ms": median_low(times) if times else None,
        "cost": sum(call.payment.moved for call in calls if call.payment),
    }


def by_workflow(accounts: Sequence[Account]) -> list[Row]:
    """The best seller first."""
    groups: dict[str, list[Account]] = defaultdict(list)
    for account in accounts:
        groups[workflow_of(account)].append(account)
    rows: list[Row] = [
        {"workflow": name, "tasks": len(sold), "failed": sum(map(has_failed, sold)), **money(sold)}
        for name, sold in sorted(groups.items())
    ]
    return sorted(rows, key=lambda row: -row["revenue"])


BREAKDOWNS = {"agent": by_agent, "workflow": by_workflow}
