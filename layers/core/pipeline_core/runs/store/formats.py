"""Reading what earlier releases stored. No other module knows that those formats exist.

Format 2 kept a task's run, its money and its debts in one account. Format 1 also kept a straight
line of steps, with their outputs in the plan's item. An old account is converted as it is read, and
is stored in today's format, with its debts and its journal entries, when it is next written. A
plan's item is never rewritten.
"""

import json
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

from pipeline_core.infra.items import FORMAT, Item
from pipeline_core.infra.stored import Blob
from pipeline_core.language.plan import Choice, Plan, Step, step_ids
from pipeline_core.money.debt import Debt, debt_key
from pipeline_core.money.hold import Hold, Kind, Share
from pipeline_core.money.transfer import Transfer, derive_nonce
from pipeline_core.runs.model.call import INTERNAL_ERROR, Result, call_key
from pipeline_core.runs.model.run import RunState
from pipeline_core.runs.model.task import Task

if TYPE_CHECKING:
    from pipeline_core.language.registry import Registry

Document = dict[str, Any]
Offered = Callable[[], "Registry"]

_OF_A_HOLD = ("network", "created_at", "shard", "budget", "subsidy_reserved", "refund_fee", "fees")


def is_old(item: Item) -> bool:
    return bool(item.get("format", FORMAT) < FORMAT)


def torn(ledger_item: Item, plan_item: Item | None) -> bool:
    """Format 1 changed both items together, and two reads can fall either side of that."""
    if ledger_item["format"] > 1 or plan_item is None:
        return False
    return bool(plan_item["revision"] != ledger_item["task_revision"])


def read_task(item: Item) -> Task:
    """Without its plan."""
    packed = item["document"]
    old = json.loads(packed if isinstance(packed, str) else zlib.decompress(packed))
    old = _as_format_2(old) if item["format"] == 1 else old
    sent = {kind: old.pop(kind, None) for kind in get_args(Kind)}
    written_off, hold = old.pop("written_off", False), _take_hold(old)
    task = Task(RunState.model_validate(old | {"funded": hold.charge.status == "paid"}), hold, None)
    task.end_hold()
    for kind, transfer in sent.items():
        if transfer or (written_off and hold.due(kind)):
            debt = _debt(hold, kind, transfer, written_off)
            hold.shares[kind] = Share(payee=debt.payee, amount=debt.amount, debt=debt.key)
            task.debts[debt.key] = debt
    return task


def read_withdrawal(item: Item, network: str) -> Transfer:
    return Transfer.model_validate({"network": network} | json.loads(item["document"]))


def _take_hold(old: Document) -> Hold:
    """What is left of `old` is the run."""
    hold = {name: old.pop(name) for name in (*_OF_A_HOLD, "void", "closed") if name in old}
    hold |= {"id": old.pop("task_id"), "costs": {}}
    on_network = {"network": hold["network"]}
    hold["charge"] = old.pop("charge") | on_network
    if (edition := old.get("edition")) and edition.get("markup"):
        hold["markup"] = {"author": edition["author"], "amount": edition["markup"]}
    for key, call in old.get("calls", {}).items():
        reached = call.get("sent", False) and call.get("failure") != INTERNAL_ERROR
        if payment := call.pop("payment", None):
            payment = {"nonce": derive_nonce(hold["id"], key)} | payment | on_network
        if payment or reached:
            hold["costs"][key] = {"payment": payment, "reached": reached}
    return Hold.model_validate(hold)


def _debt(hold: Hold, kind: Kind, sent: Document | None, written_off: bool) -> Debt:
    """It keeps its nonce, as an earlier signature may still be used."""
    payee = hold.payee_of(kind)
    transfer = Transfer.model_validate(sent | {"network": hold.network}) if sent else None
    return Debt(
        key=debt_key(hold.network, payee, f"{hold.id}-{kind}"),
        network=hold.network,
        payee=payee,
        shard=hold.shard,
        amount=hold.due(kind),
        spare=max(0, hold.margin) // 2,
        nonce=transfer.nonce if transfer else "",
        since=transfer.signed_at if transfer else hold.created_at,
        due_at=transfer.signed_at if transfer and not transfer.final else None,
        transfer=transfer,
        written_off=written_off and not (transfer and transfer.moved),
    )


# Format 1


def _as_format_2(old: Document) -> Document:
    entries = old.pop("steps")
    new: Document = old | {
        "budget": sum(entry["budget"] for entry in entries),
        "steps": [{"agent": entry["agent"]} for entry in entries],
        "calls": {},
        "webhook": None if old["webhook"] == "owed" else old["webhook"],
        "ceilings": [entry["budget"] for entry in entries],  # its plan has no other source
    }
    for index, entry in enumerate(entries):
        failure, ended = entry["failure"], entry["duration_ms"] is not None
        if not (failure or old["charge"]["status"] == "paid"):
            break
        status = "running" if not ended else "failed" if failure else "completed"
        call = {name: entry[name] for name in ("agent", "payment", "duration_ms")}
        call |= {"step": index, "sent": bool(entry["payment"]), "status": status}
        new["calls"][call_key(index)] = call | {"failure": failure if ended else None}
        new["steps"][index]["status"] = status
        new["begun"] = new.get("begun") or call["sent"] or ended
        if status == "failed":
            new["steps"][index] |= {"failure": failure, "cause": call_key(index)}
            new["stop"] = {"code": failure, "step": index}
        if status != "completed":
            break
    return new


def add_plan(task: Task, item: Item, offered: Offered) -> None:
    """Its entries were not kept, and its execution has no state for a call to wait in."""
    old, run = json.loads(item["document"]), task.run
    begun, ceilings = old.pop("steps"), (run.model_extra or {})["ceilings"]
    choices = [Choice(agent=s.agent, ceiling=c) for s, c in zip(run.steps, ceilings, strict=True)]
    entries = _entries([choice.agent for choice in choices], offered())
    old |= {"steps": [step.model_dump() for step in in_a_line(choices)], "can_sleep": False}
    old["entries"] = Blob(size=len(entries), inline=bytes(entries)).model_dump(mode="json")
    task.kept = Plan.model_validate_json(json.dumps(old))
    for index, step in enumerate(begun):
        key = call_key(index)
        if step["status"] != "running":
            result = {"output": step["output"], "error": step["error"]}
            task.results[key] = Result.model_validate_json(json.dumps(result))
        if task.item["format"] == 1 and (call := run.calls.get(key)):
            run.begun = True
            call.attempts = step["attempt_deadlines"] or None
            call.output_size = step["output"] and step["output"]["size"]


def _entries(agent_ids: list[str], offered: "Registry") -> bytes:
    """One that has been withdrawn is never paid, but its gates and replacements still hold."""
    # Status starts without these.
    from pipeline_core.language.entries import Agent
    from pipeline_core.language.registry import build_registry, operator_file, write_entries

    known, gone = build_registry(operator_file()), Agent(url="https://gone.invalid/", max_price=0)
    withdrawn = {a: known.get(a, gone).model_copy(update={"enabled": False}) for a in agent_ids}
    return write_entries({name: offered.get(name, entry) for name, entry in withdrawn.items()})


def in_a_line(choices: list[Choice]) -> list[Step]:
    """Format 1 had only lists, and stored no more of a step than its agent."""
    ids = step_ids(choice.agent for choice in choices)
    return [Step(id=ids[i], choices=[c], waits=[i - 1] if i else []) for i, c in enumerate(choices)]
