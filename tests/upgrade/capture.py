"""Records what this commit stores for a task at every stage: python -m tests.upgrade.capture FILE

Run it once for a new stored format, and commit the file. It refuses to write over an existing one,
because a released format's fixtures are evidence of what is in operators' tables.
"""

import base64
import json
import sys
import threading
import time
from pathlib import Path

from eth_account import Account

from distill_pipeline.sandbox.market import sample_rows
from distill_pipeline.sandbox.stack import PROJECT
from tests.crash.evidence import movements
from tests.harness.caller import TRACE, TRACE_FORGE, Caller, eventually
from tests.harness.proxy import replying, then
from tests.harness.rig import open_rig
from tests.upgrade.keys import key_of, wallet_parameters

HOOK = {"callback_url": "https://your-agent.com/upgrade", "callback_secret": "fixture"}
IDLE = json.dumps({"StartAt": "Idle", "States": {"Idle": {"Type": "Succeed"}}})


class Take:
    """One purchase, walked by hand so that it can be left at any point."""

    def __init__(self, rig, name):
        self.rig, self.name = rig, name
        self.caller = Caller(rig.sandbox, account=Account.from_key(key_of(name)))
        self.moved_before = len(movements(rig.market.rpc_url))

    def buy(self, request, headers=None):
        self.request, self.headers = request, headers or {}
        self.payment = self.caller.sign(request)
        self.task_id = self.caller.post(request, self.payment, headers).json()["task_id"]
        execution = self.rig.aws("stepfunctions").describe_execution(
            executionArn=self.rig.execution_arn(self.task_id)
        )
        self.state = json.loads(execution["input"])
        return self

    def step(self):
        self.state = self.rig.invoke("StepFunction", self.state)
        return self

    def run(self):
        while self.state["next"] == "step":
            self.step()
        self.rig.invoke("FinishFunction", self.state)
        self.state = None
        return self

    def after(self, *functions):
        for function in functions:
            self.rig.invoke(function, {"detail": {"task_id": self.task_id}})
        return self

    def snapshot(self):
        rig, s3, bucket = self.rig, self.rig.aws("s3"), self.rig.resource("Bucket")
        tables = {
            table: [
                item
                for item in rig.aws("dynamodb").scan(TableName=rig.resource(table))["Items"]
                if self.task_id in json.dumps(item)
            ]
            for table in ("TasksTable", "LedgerTable")
        }
        listing = s3.list_objects_v2(Bucket=bucket, Prefix=self.task_id).get("Contents", [])
        objects = {
            entry["Key"]: s3.get_object(Bucket=bucket, Key=entry["Key"])["Body"].read()
            for entry in listing
        }
        letters = rig.aws("sqs").receive_message(
            QueueUrl=rig.resource("DeadLetters"), VisibilityTimeout=3600
        )
        return {
            "captured_at": int(time.time()),
            "task_id": self.task_id,
            "request": self.request,
            "headers": self.headers,
            "payment": {
                name: self.payment[name] for name in ("x402Version", "accepted", "payload")
            },
            "execution_state": self.state,
            "tables": tables,
            "objects": {key: base64.b64encode(body).decode() for key, body in objects.items()},
            "dead_letters": [message["Body"] for message in letters.get("Messages", [])],
            "chain": [vars(m) for m in movements(rig.market.rpc_url)[self.moved_before :]],
            "status": self.caller.poll(self.task_id).json(),
        }


def unknown(take, behaviour):
    take.rig["facilitator"].script(behaviour, when=lambda seen: seen.path.endswith("/settle"))
    return take.buy(TRACE_FORGE | HOOK).snapshot()


def unanswered(take, collected):
    """Forge has the authorization, and the step that sent it is still waiting."""
    arrived, release = threading.Event(), threading.Event()

    def hold(seen, forward):
        if collected:
            forward()
        arrived.set()
        release.wait(60)
        return replying(400)(seen, forward)

    take.buy(TRACE_FORGE | HOOK).step()
    take.rig["forge"].on_paid(hold)
    step = threading.Thread(target=take.rig.invoke, args=("StepFunction", take.state))
    step.start()
    eventually(arrived.is_set)
    snapshot = take.snapshot()
    release.set()
    step.join()
    return snapshot


def refund_owed(take, behaviour=None):
    take.buy({**TRACE_FORGE, "payload": {"log": "hello"}}).run()
    if behaviour:
        take.rig["facilitator"].script(behaviour)
        take.after("BooksFunction")
    return take.snapshot()


def dead_letter(take):
    take.buy({**TRACE, "callback_url": "https://nowhere.example/hook"})
    return take.run().after("BooksFunction", "WebhookFunction").snapshot()


def between_strands(take):
    """The search is done. One page's strand is about to call, and the others have not begun."""
    steps = [
        {"agent": "search", "input": {"query": "x402", "limit": 3}},
        {"agent": "scrape", "for_each": "{{ search.results }}", "max_items": 4},
    ]
    steps[1]["input"] = {"url": "{{ item.url }}"}
    return (
        take.buy({"workflow": {"steps": steps, "output": "{{ scrape[].title }}"}} | HOOK)
        .step()
        .snapshot()
    )


LARGE = {"pipeline": ["refine", "trace", "trace"], "payload": {**TRACE["payload"]}}
LARGE["payload"]["data"] = sample_rows(45)
STAGES = {
    "charge unknown, landed": lambda take: unknown(take, then(replying(500))),
    "charge unknown, never landing": lambda take: unknown(take, replying(500)),
    "queued": lambda take: take.buy(TRACE_FORGE | HOOK).snapshot(),
    "between steps": lambda take: take.buy(TRACE_FORGE | HOOK).step().snapshot(),
    "between steps, large and subsidised": lambda take: take.buy(LARGE).step().snapshot(),
    "step signed and unanswered": lambda take: unanswered(take, collected=False),
    "step collected and unanswered": lambda take: unanswered(take, collected=True),
    "last step done": lambda take: take.buy(TRACE | HOOK).step().snapshot(),
    "refund owed": refund_owed,
    "refund sent unheard": lambda take: refund_owed(take, then(replying(500))),
    "webhook owed": lambda take: take.buy(TRACE | HOOK).run().after("BooksFunction").snapshot(),
    "dead letter": dead_letter,
    "workflow between strands": between_strands,
    "keyed claim": lambda take: (
        take.buy(TRACE, {"Idempotency-Key": "order-1"}).run().after("BooksFunction").snapshot()
    ),
}


def capture():
    with open_rig(wallet_parameters) as rig:
        rig.aws("stepfunctions").update_state_machine(
            stateMachineArn=rig.resource("StateMachine"), definition=IDLE
        )
        events = rig.aws("events")
        for bus in ("default", rig.resource("EventBus")):
            for rule in events.list_rules(EventBusName=bus)["Rules"]:
                events.disable_rule(Name=rule["Name"], EventBusName=bus)
        return {
            "definition": (PROJECT / "statemachine/pipeline.asl.json").read_text(),
            "stages": {name: stage(Take(rig, name)) for name, stage in STAGES.items()},
        }


if __name__ == "__main__":
    captured = json.dumps(capture(), indent=1)
    with Path(sys.argv[1]).open("x") as file:
        file.write(captured + "\n")
