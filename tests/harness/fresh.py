"""Running one handler in a new process, to see what its cold start takes and its peak memory."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

from distill_pipeline.sandbox.stack import PROJECT
from tests.harness.proxy import encode

_PROGRAM = """
import json, os, sys, time
sys.path[:0] = sys.argv[1:]
event = json.load(sys.stdin)
answers, sys.stdout = sys.stdout, sys.stderr
import app
began = time.perf_counter()
result = app.handler(event, None)
took = time.perf_counter() - began
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps([result, took * 1000, int(peak[0]) / 1024]), file=answers, flush=True)
os._exit(0)
"""


@dataclass(frozen=True)
class Run:
    result: Any
    total_ms: float
    handler_ms: float
    peak_mb: float


class Fresh:
    """With no `python` of its own, whatever the layer lacks comes from this environment."""

    def __init__(self, sandbox, layer, python=None):
        self.sandbox, self.layer = sandbox, layer
        self.python = [python, "-I", "-B", "-S"] if python else [sys.executable, "-I", "-B"]
        self.environment = sandbox.emulator.environment | sandbox.stack.environment(
            "InvokeFunction"
        )

    def run(self, function, event, **environment):
        paths = [PROJECT / "functions" / function, self.layer]
        began = time.perf_counter()
        done = subprocess.run(
            [*self.python, "-c", _PROGRAM, *paths],
            input=json.dumps(event).encode(),
            env=self.environment | environment,
            capture_output=True,
        )
        total = (time.perf_counter() - began) * 1000
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        result, handler_ms, peak_mb = json.loads(done.stdout)
        return Run(result, total, handler_ms, peak_mb)

    def invoke(self, body, payment, **environment):
        event = http_event("POST", "invoke", json.dumps(body, separators=(",", ":")))
        event["headers"]["payment-signature"] = encode(payment)
        run = self.run("invoke", event, **environment)
        assert run.result["statusCode"] == 200, run.result
        return run

    def paid_task(self, caller, body):
        """A task whose execution did not start, so that its steps are ours to run."""
        nowhere = self.environment["STATE_MACHINE_ARN"] + "-missing"
        run = self.invoke(body, caller.sign(), STATE_MACHINE_ARN=nowhere)
        return json.loads(run.result["body"])["task_id"]

    def step(self, task_id, index):
        return self.run("step", {"task_id": task_id, "index": index})


def copy_layer(package_parent, folder, registry):
    layer = shutil.copytree(package_parent, folder / "python")
    (layer / "pipeline_core/language/operator.json").write_text(json.dumps(registry))
    return layer


def http_event(method, route, body=""):
    path = f"/entrypoints/pipeline/{route}"
    context = {"stage": "$default", "http": {"method": method, "path": path}}
    return {"rawPath": path, "requestContext": context, "headers": {}, "body": body}


def stop_the_sweep(sandbox):
    """Or it would start the tasks that `paid_task` leaves waiting."""
    events = sandbox.emulator.client("events")
    for rule in events.list_rules()["Rules"]:
        if rule.get("ScheduleExpression"):
            events.disable_rule(Name=rule["Name"])
