"""Purchases that between them take every path on which a function calls out.

A call is crashed in the first story that reaches it, so the cheap ones come first.
"""

from dataclasses import dataclass, field

from distill_pipeline.sandbox.market import sample_rows
from tests.harness.caller import LOG, SHIELD_INPUT

_CALLBACK = "https://your-agent.com/done"
SMALL = {"log": LOG, "task": "import", "tx_hash": "0xabc", "score": 90, **SHIELD_INPUT}
LARGE = {**SMALL, "data": sample_rows(60)}  # too much for an item, going in and coming out


@dataclass(frozen=True)
class Story:
    name: str
    steps: list  # a list's agents, or a workflow's steps
    ending: str | None = "completed"  # of its last task, if nothing else goes wrong; None if unsold
    payload: dict = field(default_factory=SMALL.copy)
    keyed: bool = False  # it has an idempotency key, and a retry is signed anew
    troubles: dict = field(default_factory=dict)  # (function, call's name) → what it always meets
    cancels: bool = False  # as its first payment goes out
    corrected: list | None = None  # the steps with which it is resumed

    @property
    def metered(self):
        return isinstance(self.steps[0], dict)

    @property
    def request(self):
        work = {"workflow": {"steps": self.steps}} if self.metered else {"pipeline": self.steps}
        return work | {"payload": self.payload, "callback_url": _CALLBACK}

    def resuming(self, task_id):
        return {"resume": task_id, "workflow": {"steps": self.corrected}, "callback_url": _CALLBACK}


def feed(name, agent, symbol="ETH", **fields):
    return {"id": name, "agent": agent, "input": {"symbol": symbol, **fields}}


def workflow(name, steps, ending="completed", **more):
    return Story(name, steps, ending, payload={"topic": "x402"}, **more)


_MEDIAN = {
    "id": "news",
    "agent": "search",
    "input": {"query": "ETH at {{ median([a.price, b.price]) }}"},
}
MEETING = workflow(
    "strands that part and meet", [feed("a", "feed-a"), feed("b", "feed-b"), _MEDIAN]
)
WORKFLOWS = [
    MEETING,
    workflow(
        "a fan-out",
        [
            {"id": "found", "agent": "search", "input": {"query": "{{ payload.topic }}"}},
            {
                "id": "pages",
                "agent": "scrape",
                "for_each": "{{ found.results[:3] }}",
                "max_items": 4,
                "input": {"url": "{{ item.url }}"},
            },
        ],
    ),
    workflow("a fallback", [feed("only", ["feed-c", "feed-b"], flaky="down")]),
    workflow(
        "a cancel",
        [feed("a", "feed-a"), feed("b", "feed-b", "{{ a.symbol }}")],
        "partial",
        cancels=True,
    ),
    workflow(
        "a resume",
        [feed("a", "feed-a"), feed("b", "feed-b", "no {{ a.symbol }}")],
        corrected=[feed("a", "feed-a"), feed("b", "feed-b", "{{ a.symbol }}")],
    ),
]

COMPLETED = Story("a completed task", ["trace"])
PARTIAL = Story(
    "a partial task with a refund and a subsidy to give back",
    ["trace", "forge", "forge"],
    "partial",
    troubles={("step", "agent.pay forge"): "refuse"},
)
STORIES = [
    COMPLETED,
    Story("a large, subsidised task with a key", ["refine", "forge"], payload=LARGE, keyed=True),
    Story("a task that downloads its rows", ["shield", "refine"]),
    PARTIAL,
    Story(
        "a task whose agent and refund are both paid unheard",
        ["trace"],
        "failed",
        troubles={
            ("step", "agent.pay trace"): "lose the reply",
            ("books", "facilitator.settle"): "lose the reply",
        },
    ),
    Story(
        "a sale that has to list what is owed",
        ["trace"],
        troubles={("invoke", "dynamodb.UpdateItem"): "look unswept"},
    ),
    Story(
        "an unknown settlement that lands",
        ["trace"],
        troubles={("invoke", "facilitator.settle"): "lose the reply"},
    ),
    Story(
        "an unknown settlement that never lands",
        ["refine", "forge"],
        "failed",
        payload=LARGE,
        troubles={("invoke", "facilitator.settle"): "drop"},
    ),
    Story(
        "a refused settlement",
        ["forge", "forge"],
        None,
        troubles={("invoke", "facilitator.settle"): "refuse"},
    ),
    Story(
        "a refused settlement that lands all the same",
        ["trace"],
        None,
        troubles={("invoke", "facilitator.settle"): "refuse after"},
    ),
    Story(
        "a dead-lettered webhook",
        ["trace"],
        troubles={("webhook", "webhook.deliver"): "fail after"},
    ),
    Story(
        "a task that is paid but not started",
        ["trace"],
        troubles={("invoke", "stepfunctions.StartExecution"): "drop"},
    ),
    Story(
        "a step that can't run, in a task whose end is never announced",
        ["trace"],
        "failed",
        troubles={
            ("step", "dynamodb.BatchGetItem"): "drop",
            ("finish", "events.PutEvents"): "drop",
        },
    ),
    Story(
        "an execution that dies",
        ["trace"],
        "failed",
        troubles={
            ("step", "dynamodb.BatchGetItem"): "drop",
            ("finish", "dynamodb.BatchGetItem"): "drop",
        },
    ),
    *WORKFLOWS,
]
