"""The sellers, and workflows that between them take every way that strands part and meet."""

from dataclasses import dataclass
from functools import partial

from pipeline_core.infra.http import HttpFailure
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.publication import parse_publication
from tests.harness.caller import ENDED
from tests.harness.parties import authorization_in, reply
from tests.harness.proxy import decode
from tests.harness.world import CALLBACK

# What each may take. Three ask for less, so that a ceiling can't pass for what was collected.
CEILINGS = {"echo": 1000, "cheap": 2500, "slow": 1700, "picky": 1300, "down": 1100, "mute": 1900}
CEILINGS |= {"stern": 1400}
AUTHOR = "0x" + "a7" * 20
_VALID_SECONDS, _POLLS = 30, 40


def furnish(world, story):
    def picky(given):
        return reply(400, {"error": "not that one"}) if given["n"] == 2 else given

    works = {"picky": picky, "stern": picky, "down": lambda _: reply(503, {})}
    prices = {"cheap": 1200, "slow": 1500, "picky": 1250}
    for name, ceiling in CEILINGS.items():
        pins = {"max_price": ceiling, "timeout_seconds": 3, "protocol": "json"}
        world.add_seller(name, prices.get(name, ceiling), works.get(name, dict), **pins)
    for name, seconds in (("slow", 2), ("stern", 1)):
        world.internet[f"{name}.example"] = partial(_late, world, world.sellers[name], seconds)
    world.internet["mute.example"] = partial(_unheard, world.sellers["mute"])
    if story.settles_unheard:
        world.facilitator.instead = partial(_settle_unheard, world)
    world.deploy(AuthorizationSeconds=10)
    if story.markup:
        file = {"workflow": {"steps": story.steps}, "description": story.name, "inputs": {}}
        file |= {"markup": story.markup, "author": AUTHOR}
        world.parts.publications.publish(parse_publication("sold", 0, rawjson.dump(file)))


def _late(world, seller, seconds, url, headers, body):
    if "PAYMENT-SIGNATURE" in headers:
        world.clock.sleep(seconds)
    return seller(url, headers, body)


def _unheard(seller, *request):
    """It takes the money, and its answer never arrives."""
    if (answer := seller(*request)).ok:
        raise HttpFailure("the connection broke")
    return answer


def _settle_unheard(world, authorization):
    if len(world.facilitator.settlements) == 1:
        world.token.move(authorization)
        raise HttpFailure("the connection broke")


def step(name, agent, n, **more):
    return {"id": name, "agent": agent, "input": {"n": n}, **more}


@dataclass(frozen=True)
class Story:
    name: str
    steps: list[dict]
    # These three are for when nothing else goes wrong.
    costs: int
    output: object
    ending: str = "completed"
    cancels_after: float | None = None
    corrected: list[dict] | None = None  # the steps with which it is resumed
    settles_unheard: bool = False
    markup: int = 0  # with one, it is published and bought by name

    def __str__(self):
        return self.name

    def request(self, steps):
        workflow = "sold" if self.markup else {"steps": steps}
        return {"workflow": workflow, "callback_url": CALLBACK, "callback_secret": "s" * 32}


class Caller:
    def __init__(self, cloud, story):
        self._cloud, self._world, self._story = cloud, cloud.world, story
        self.answers, self.statuses, self.asked = [], [], []
        self.begun_by_cancel = {}  # task id → the calls that had begun when its cancel was answered
        cloud.cancel = self.cancel

    def __call__(self):
        story = self._story
        task_id = self._buy(story.request(story.steps) | {"payload": {"n": 1}})
        if task_id and story.cancels_after:
            self._cloud.clock.sleep(story.cancels_after)
            self.cancel(task_id)
        if task_id and story.corrected and self._await_end(task_id):
            self._buy(story.request(story.corrected) | {"resume": task_id})

    def cancel(self, task_id):
        if self._cloud.request("cancel", partial(self._world.cancel, task_id)):
            self.begun_by_cancel.setdefault(task_id, set(self._cloud.begun))

    def read_status(self, task_id):
        self.statuses.append(self._cloud.request("status", partial(self._world.status, task_id)))
        return self.statuses[-1]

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


_ITEMS = {"for_each": "{{ source.n }}", "max_items": 3}
_HALF_DONE = [step("one", "echo", 1), step("two", "slow", 2), step("three", "picky", "{{ two.n }}")]
FAN_OUT = Story(
    "a fan-out in which an item fails",
    [step("source", "echo", [1, 2]), step("each", "picky", "{{ item }}", optional=True, **_ITEMS)],
    costs=3000 + 3 * 250 + 1000 + 1250,
    output=[{"n": 1}, None],
)
PUBLISHED = Story(
    "a published workflow with a payout and a refund",
    [step("only", "cheap", 1)],
    costs=3000 + 250 + 1200 + 7000,
    output={"n": 1},
    markup=7000,
)
STORIES = [
    PUBLISHED,
    Story(
        "strands that part and meet",
        [
            step("left", "echo", 1),
            step("right", "cheap", 2),
            step("never", "echo", 0, **{"if": "{{ left.n > right.n }}"}),
            step("sum", "echo", "{{ add(left.n, right.n) }}"),
        ],
        costs=3000 + 3 * 250 + 1000 + 1200 + 1000,
        output={"n": 3},
        settles_unheard=True,
    ),
    FAN_OUT,
    Story(
        "fallbacks from a seller that is down and one that is paid unheard",
        [step("only", ["down", "mute", "cheap"], 1)],
        costs=3000 + 3 * 250 + 1900 + 1200,
        output={"n": 1},
    ),
    Story(
        "a failure beside a call in flight",
        [step("late", "slow", 1), step("bad", "stern", 2), step("next", "echo", "{{ late.n }}")],
        costs=3000 + 2 * 250 + 1500,
        output={"n": 1},
        ending="partial",
    ),
    Story(
        "a cancel",
        [step("late", "slow", 1), step("next", "echo", "{{ late.n }}")],
        costs=3000 + 250 + 1500,
        output={"n": 1},
        ending="partial",
        cancels_after=1,
    ),
    Story(
        "a resume",
        _HALF_DONE,
        costs=(3000 + 3 * 250 + 1000 + 1500) + (3000 + 250 + 1200),
        output={"n": 2},
        corrected=[*_HALF_DONE[:2], step("three", "cheap", "{{ two.n }}")],
    ),
]
# Too large to crash at each write, so it meets faults at random.
WIDE = Story(
    "more items than places, each with a fallback, beside a slow strand",
    [
        step("source", "echo", list(range(12))),
        step("aside", "slow", 5),
        step("each", ["picky", "cheap"], "{{ item }}", **_ITEMS | {"max_items": 13}),
        step("total", "echo", "{{ add(sum(each[].n), aside.n) }}"),
    ],
    costs=3000 + 16 * 250 + 1000 + 1500 + 11 * 1250 + 1200 + 1000,
    output={"n": 71},
)
