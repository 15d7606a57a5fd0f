"""What a scripted service says."""

from tests.harness import proxy

KEY = "0x" + "42" * 32
TERMS = {
    "scheme": "exact",
    "network": "eip155:84532",
    "amount": "30000",
    "asset": "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
    "payTo": "0x" + "11" * 20,
    "maxTimeoutSeconds": 60,
    "extra": {"name": "USDC", "version": "2"},
}
SALE = {"network": TERMS["network"], "asset": TERMS["asset"], "price": 30000}

CHALLENGE = proxy.replying(
    402,
    {"error": "Pay.", "code": "payment_required"},
    {"Payment-Required": proxy.encode({"x402Version": 2, "accepts": [TERMS]})},
)
ACCEPTED = proxy.replying(200, {"task_id": "t", "session_id": "s", "status": "queued"})
QUOTED = proxy.replying(200, {**SALE, "cost": 1, "steps": [], "warnings": []})


def task(state="completed", **more):
    payment = {"status": "paid", "amount": 30000, "payer": "0x2", "network": TERMS["network"]}
    return {
        "task_id": "t",
        "session_id": "s",
        "status": state,
        "pipeline": ["feed"],
        "steps": [],
        "accumulated": {},
        "started_at": "2026-06-02T10:00:00Z",
        "payment": payment,
        **more,
    }


def showing(state="completed", **more):
    return proxy.replying(200, task(state, **more))


def listing(*names):
    shared = {"version": 1, "description": "", "url": "", "price": 1, "markup": 0, "inputs": {}}
    return proxy.replying(200, {"workflows": [{"name": name, **shared} for name in names]})


def accepted(task_id):
    return proxy.replying(200, {"task_id": task_id, "session_id": "s", "status": "queued"})


def batch(state="completed", total=2, completed=None, **more):
    done = total if completed is None else completed
    rows = {"total": total, "completed": done, "failed": 0, "running": 0, "not_run": total - done}
    return task(state, **{"rows": rows, "spent": 4000, "step_ids": ["feed"], **more})


def page(*outputs, start=0, next_cursor=None):
    rows = [
        {"index": index, "status": "completed", "output": output, "cost": 1500}
        for index, output in enumerate(outputs, start)
    ]
    return proxy.replying(200, {"rows": rows, "next_cursor": next_cursor})
