"""Short ways to write the workflows that the tests buy."""

from tests.harness.parties import reply


def step(id_, agent=None, **fields):
    """The agent is the id's first letter, unless it is named. `when` stands for `if`."""
    fields = {"if" if name == "when" else name: value for name, value in fields.items()}
    return {"id": id_, "agent": agent or id_[0], **fields}


def flow(*steps, output=None, payload=None, **options):
    workflow = {"steps": list(steps), "output": output}
    return {"workflow": workflow, "payload": payload or {}, **options}


def failing(_):
    return reply(400, {"error": "no"})


def states(status):
    return {entry["id"]: entry["status"] for entry in status["steps"]}


def kept(calls, collected):
    """What the default fees leave of a workflow's charge."""
    return 3000 + 250 * calls + collected
