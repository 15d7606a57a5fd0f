"""The test's end of the wiretap: it admits each invocation, and rules on each of its calls."""

import itertools
import json
import re
import socketserver
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from tests.harness.proxy import decode

# Steps and webhooks spend much of their time asleep. Any other function has two workers.
_WORKERS = {"step": 8, "webhook": 5, "invoke": 3, "books": 3}


@dataclass(frozen=True)
class Call:
    function: str
    name: str
    site: str
    writes: bool
    state: str = ""

    @property
    def to_aws(self):
        return self.name.split(".")[0] not in ("agent", "facilitator", "rpc", "web", "webhook")

    def __str__(self):
        return f"{self.function}'s {self.name} {self.state} [{self.site}]"


@dataclass
class Invocation:
    function: str
    event: dict
    scenario: object
    calls: Counter = field(default_factory=Counter)

    @property
    def purchase(self):
        """The call of a task that a step is making: (task id, step, item, fallback)."""
        event = self.event
        return event["task_id"], event["index"], event.get("item"), event.get("choice", 0)

    @property
    def polling(self):
        """Whether it has made one call more often than a retry would."""
        return any(count > 3 for count in list(self.calls.values()))


class Switchboard(socketserver.ThreadingTCPServer):
    """A scenario is known by its payer. `bystander` rules on the sweeps that serve them all."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Line)
        self.scenarios, self.running = {}, {}
        self.payer_of_task = None
        self.last_payment = 0  # when an authorization last went to an agent, or came from a caller
        self.bystander = lambda call: []
        self._ids = itertools.count()
        self._workers = defaultdict(lambda: threading.Semaphore(2))
        self._workers |= {name: threading.Semaphore(count) for name, count in _WORKERS.items()}

    @contextmanager
    def admit(self, function, event):
        function = re.search(r"(\w+)Function", function)[1].lower()
        number = next(self._ids)
        invocation = self.running[number] = Invocation(function, event, None)
        with ExitStack() as held:
            held.callback(self.running.pop, number)
            scenario = invocation.scenario = self.scenarios.get(self._payer(event))
            if "rival" not in event:  # the attempt that it races is holding a place already
                if scenario:
                    held.enter_context(scenario.turn(function))
                held.enter_context(self._workers[function])
            yield {"id": number, "cold": bool(scenario and scenario.starts_cold)}

    def rule(self, invocation, nonce=None, **description):
        invocation = self.running[invocation]
        call = Call(invocation.function, **description)
        invocation.calls[call] += 1
        if invocation.scenario is None:
            return self.bystander(call) if invocation.function == "sweep" else []
        scenario = invocation.scenario
        if nonce or call.name == "facilitator.verify":
            self.last_payment = time.time()
        if nonce:
            scenario.offered[nonce] = invocation.purchase
        faults = scenario.meet(call, invocation)
        if call.name.startswith("agent.") and "stop before" not in faults:
            scenario.sent.add(invocation.purchase)
        return faults

    def note_failure(self, number):
        invocation = self.running[number]
        if invocation.scenario and invocation.function == "step":
            invocation.scenario.interrupted.add(invocation.purchase)

    def _payer(self, event):
        if header := event.get("headers", {}).get("payment-signature"):
            return decode(header)["payload"]["authorization"]["from"].lower()
        detail = event.get("detail") or event.get("pathParameters") or event
        if debt := detail.get("debt"):
            return debt.split("#")[2]
        name = detail.get("task_id") or detail.get("name") or detail.get("only", [None])[0]
        return name and self.payer_of_task(name.partition("_")[0])  # a strand's has a suffix


class _Line(socketserver.StreamRequestHandler):
    def handle(self):
        message = json.loads(self.rfile.readline())
        if "event" not in message:
            self._say(self.server.rule(**message))
            return
        with self.server.admit(**message) as ticket:
            self._say(ticket)
            if self.rfile.read() == b"failed":  # the emulator hangs up when the invocation ends
                self.server.note_failure(ticket["id"])

    def _say(self, answer):
        self.wfile.write(json.dumps(answer).encode() + b"\n")


@contextmanager
def open_switchboard():
    with Switchboard() as switchboard:
        threading.Thread(target=switchboard.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield switchboard
        finally:
            switchboard.shutdown()
