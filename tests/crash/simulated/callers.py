"""Callers who follow the docs: the very same request again after a fault, and never a new one."""

from functools import partial

from tests.harness.assistant import Assistant
from tests.harness.caller import ENDED
from tests.harness.parties import authorization_in
from tests.harness.proxy import decode

_VALID_SECONDS, _POLLS = 30, 40


class Caller:
    def __init__(self, cloud, story):
        self._cloud, self._world, self._story = cloud, cloud.world, story
        self.answers, self.statuses, self.asked = [], [], []
        self.begun_by_cancel = {}  # task id → the calls that had begun when its cancel was answered
        cloud.cancel = self.cancel

    def __call__(self):
        """All but the last at once, and that one when they have had time to end."""
        story = self._story
        *earlier, last = (story.request(story.steps) | {"payload": p} for p in story.payloads)
        for body in earlier:
            self._cloud.clock.spawn(partial(self._buy, body))
        self._cloud.clock.sleep(5 if earlier else 0)
        task_id = self._buy(last)
        if task_id and story.cancels_after:
            self._cloud.clock.sleep(story.cancels_after)
            self.cancel(task_id)
        if task_id and story.corrected and self._await_end(task_id):
            self._buy(story.request(story.corrected) | {"resume": task_id})

    def cancel(self, task_id):
        if self._cloud.request("cancel", partial(self._send_cancel, task_id)):
            self.begun_by_cancel.setdefault(task_id, set(self._cloud.begun))

    def read_status(self, task_id):
        self.statuses.append(self._cloud.request("status", partial(self._world.status, task_id)))
        return self.statuses[-1]

    def _send_cancel(self, task_id):
        return self._world.cancel(task_id)

    def _buy(self, body):
        payment = self._world.sign(body, _VALID_SECONDS)
        self.asked.append(authorization_in(decode(payment)).value)
        if answer := self._cloud.request("invoke", partial(self._world.post, body, payment)):
            self.answers.append(answer.status)
            return answer.json.get("task_id")
        return None

    def _await_end(self, task_id):
        for _ in range(_POLLS):
            self._cloud.clock.sleep(25)
            if self.read_status(task_id)["status"] in ENDED:
                return True
        return False


class McpCaller(Caller):
    def __init__(self, cloud, story):
        super().__init__(cloud, story)
        sleep = cloud.clock.sleep
        self._assistant = Assistant(cloud.world)
        cloud.clock.sleep = sleep  # here the cloud runs the tasks, and not the assistant's wait

    def _send_cancel(self, task_id):
        return self._assistant.call("cancel", {"task_id": task_id})

    def _buy(self, body):
        payment = self._assistant.sign("run", body)
        self.asked.append(authorization_in(payment).value)
        if result := self._cloud.request(
            "mcp", partial(self._assistant.call, "run", body, payment)
        ):
            self.answers.append(result.json["code"] if result.failed else 200)
            return result.json.get("task_id")
        return None
