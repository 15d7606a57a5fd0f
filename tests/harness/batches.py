"""A batch of numbered rows, for the `world`."""

WORKFLOW_FEE, RUN_FEE, CALL_FEE = 3000, 250, 250
ROW = RUN_FEE + CALL_FEE + 1000


def step(agent="a", **more):
    return {"id": agent, "agent": agent, "input": {"n": "{{ payload.n }}"}} | more


def numbered(*numbers):
    return [{"n": number} for number in numbers]


def batch(count=3, steps=None, **more):
    return {"workflow": {"steps": steps or [step()]}, "rows": numbered(*range(count))} | more


def rows_of(world, status):
    return world.rows(status["task_id"]).json["rows"]


def asked(seller):
    return [one["n"] for one in seller.inputs]
