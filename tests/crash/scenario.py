"""One caller's purchase, the faults that it meets, and what the caller sees of it."""

import json
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass

from tests.harness.caller import ENDED, eventually

# Long enough to be accepted on a busy machine, and short enough to wait out.
_VALID_SECONDS = 25
_RIVAL_SECONDS = 15


@dataclass(frozen=True)
class Answer:
    """What invoke said to the authorization with this nonce."""

    nonce: str
    code: int
    task_id: str | None


class Scenario:
    """`faults` maps a call to what happens the first time that it is made."""

    # Both make a story's calls the same every time that it is played.
    starts_cold = takes_turns = True

    def __init__(self, story, faults=(), resends=0):
        self.story, self.faults, self.resends = story, dict(faults), resends
        self.pending = dict(faults)
        self.calls = {}  # in the order that they were first made
        self.offered = {}  # the nonce of each payment shown to an agent → its purchase
        self.sent, self.interrupted = set(), set()  # purchases
        self.answers = []
        self.statuses = []
        self.canceled, self.resumed = False, None
        self._request = story.request
        self._after_the_task, self._in_a_strand = threading.Lock(), threading.Lock()

    def __str__(self):
        faults = "".join(f"; {fault} at {call}" for call, fault in self.faults.items())
        return f"{self.story.name}{', resent' if self.resends else ''}{faults}"

    def enter(self, stage):
        self.stage, self.caller = stage, stage.rig.caller()
        self.payer = self.caller.address.lower()
        stage.switchboard.scenarios[self.payer] = self

    def buy(self):
        self._sign()
        for _ in range(1 + self.resends):
            if self._send() < 500:
                break

    def ask_again(self):
        if self.story.keyed:
            self._sign()
        self._send()

    def resume(self):
        """If the caller knows of their task, and it has ended."""
        task_id = next((answer.task_id for answer in self.answers if answer.task_id), None)
        if task_id and self.read_status(task_id)["status"] in ENDED:
            self.resumed, self._request = task_id, self.story.resuming(task_id)
            self.buy()

    def read_status(self, task_id):
        self.statuses.append(_insist(self.caller.poll, task_id).raise_for_status().json())
        return self.statuses[-1]

    def _sign(self):
        self._payment = self.caller.sign(self._request, max_timeout_seconds=_VALID_SECONDS)

    def _send(self):
        key = f"order-{self._request.get('resume', 1)}"
        headers = {"Idempotency-Key": key} if self.story.keyed else {}
        answer = self.caller.post(self._request, self._payment, headers)
        self._hear(answer.status_code, answer.text)
        return answer.status_code

    def _hear(self, code, body):
        nonce = self._payment["payload"]["authorization"]["nonce"]
        task_id = json.loads(body)["task_id"] if code < 300 else None
        self.answers.append(Answer(nonce, code, task_id))

    def turn(self, function):
        """The calls of functions that start together would depend on which wrote first."""
        turns = dict.fromkeys(("books", "webhook"), self._after_the_task)
        turn = (turns | {"step": self._in_a_strand}).get(function)
        return turn if turn and self.takes_turns else nullcontext()

    def meet(self, call, invocation):
        """The faults for one call, innermost first."""
        if self.story.cancels and call.name.startswith("agent.pay") and not self.canceled:
            self.canceled = True
            route = f"cancel/{invocation.event['task_id']}"
            _insist(self.caller.request, "POST", route).raise_for_status()
        return self._faults_for(call, invocation)

    def _faults_for(self, call, invocation):
        self.calls.setdefault(call)
        fault = self.pending.pop(call, None)
        if fault == "race":
            self._race(invocation)
            fault = None
        return list(filter(None, [self.story.troubles.get((call.function, call.name)), fault]))

    def _race(self, invocation):
        """Hold this attempt while a second one overtakes it, or is plainly waiting for it."""
        name, event = invocation.function, invocation.event | {"rival": self.payer}

        def run_rival():
            result = self.stage.invoke(name, event) or {}
            if name == "invoke" and "statusCode" in result:
                self._hear(result["statusCode"], result["body"])

        def polling():
            running = self.stage.switchboard.running.copy().values()
            return any(other.polling for other in running if other.event == event)

        rival = threading.Thread(target=run_rival, daemon=True)
        rival.start()
        deadline = time.time() + _RIVAL_SECONDS
        while rival.is_alive() and not polling() and time.time() < deadline:
            rival.join(0.1)
        if name == "step":  # if the rival has ended the task, the loser must not change it
            self.interrupted.add(invocation.purchase)
            self.read_status(event["task_id"])

    @property
    def watches_the_sweep(self):
        """Whether its task gets a sweep of its own, before the one that serves the whole batch."""
        return not self.faults or any(call.function == "sweep" for call in self.pending)


class DeadHeat(Scenario):
    """Two strands are held until both are about to record a result. One then meets `fault`."""

    takes_turns = watches_the_sweep = False

    def __init__(self, story, fault):
        super().__init__(story)
        self._fault, self._line = fault, threading.Barrier(2, timeout=60)
        self._arrived = set()
        self.retries = 0  # of a write that lost to the other strand's

    def __str__(self):
        return f"{self.story.name}, in a dead heat; {self._fault or 'no fault'}"

    def _faults_for(self, call, invocation):
        paid = any(made.name.startswith("agent.pay") for made in invocation.calls)
        if not (paid and call.state and invocation.event["index"] < 2):
            return []
        if invocation.purchase in self._arrived:
            self.retries += 1
            return []
        self._arrived.add(invocation.purchase)
        return [self._fault] if self._line.wait() and self._fault else []


def _insist(ask, *arguments):
    return eventually(lambda: (answer := ask(*arguments)).status_code < 500 and answer)
