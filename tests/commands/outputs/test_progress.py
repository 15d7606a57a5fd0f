"""Following a workflow: what is asked of the service, and what is shown of its statuses."""

import json
import re

import pytest
from rich.console import Console

from distill_pipeline import Client, Status
from distill_pipeline.cli.outputs.display import Display
from distill_pipeline.cli.outputs.progress import Progress
from tests.harness import proxy

HOSTILE = "\x1b]0;title\x07[bold red]x"


def call(agent, status="completed", **more):
    paid = "paid" if status == "completed" else "pending"
    payment = {"status": paid, "amount": 1000, "pay_to": "0x1", "transaction": "0xhash"}
    return {"agent": agent, "status": status, "payment": payment, **more}


def step(name, status, *calls, **more):
    return {"id": name, "agent": "feed", "status": status, "calls": calls, **more}


def document(state, ids, *steps, price=6750, fees=3750, refund=None):
    payment = {"status": "paid", "amount": price, "payer": "0x2", "network": "eip155:8453"}
    return {
        "task_id": "t",
        "session_id": "s",
        "status": state,
        "pipeline": ["feed"] * len(ids),
        "step_ids": list(ids),
        "steps": steps,
        "accumulated": {},
        "started_at": "2026-06-02T10:00:00Z",
        "payment": {**payment, "fees": fees, "refund": refund},
    }


def status(*arguments, **options):
    return Status.parse(json.dumps(document(*arguments, **options)).encode())


@pytest.fixture
def shown(no_settings, capsys):
    def show(*statuses):
        Display().task("t", statuses)
        return re.sub(" +", " ", capsys.readouterr().out)

    return show


def test_each_running_step_has_a_spinner_and_says_how_far_it_is():
    items = [call("feed", item=n) for n in range(11)] + [call("feed", "failed", item=11)]
    now = status(
        "running",
        "abcd",
        step("a", "running", *items, call("feed", "running", item=12), items=50),
        step("b", "completed", call("feed")),
        step("d", "running", call("first", "failed"), call("second", "running")),
    )
    console = Console(width=80, get_time=lambda: 0)
    with console.capture() as screen:
        console.print(Progress().live(now))

    assert [" ".join(row.split()) for row in screen.get().splitlines()] == [
        "⠋ a feed running 12/50, 1 failed",
        "· c feed waiting",
        "⠋ d feed running, as first failed",
    ]


def test_a_pipe_gets_each_step_once_in_the_order_that_they_end(shown):
    fast = step("b", "completed", call("feed"))
    out = shown(
        status("running", "abc", step("a", "running"), fast),
        status("running", "abc", step("a", "running"), fast),
        status("partial", "abc", step("a", "failed", error="no"), fast),
    )
    assert re.findall(r"^ ([✓✗·] \w)", out, re.MULTILINE) == ["✓ b", "✗ a", "· c"]
    assert "· c feed not run" in out


def test_skipped_and_reused_steps_and_a_fallbacks_tries_are_told_apart(shown):
    tries = call("first", "failed", error=HOSTILE), call("second", input={"n": 1})
    reused = step("b", "completed", call("feed", reused=True, payment=None), reused=True)
    out = shown(
        status("completed", "abc", step("a", "skipped"), reused, step("c", "completed", *tries))
    )

    assert "- a feed skipped\n ✓ b feed reused 0.00 s not paid\n" in out
    assert "\n first: \ufffd]0;title\ufffd[bold red]x\n" in out
    assert 'Sent\n c → second {"n":1}\n' in out


def test_fifty_calls_fit_on_a_screen_with_what_was_charged_kept_and_refunded(shown):
    calls = [
        call("feed", "failed" if n < 5 else "completed", item=n, error="no") for n in range(50)
    ]
    rows = step("a", "completed", *calls, items=50)
    out = shown(
        status("completed", "a", rows, price=65500, fees=15500, refund={"status": "pending"})
    )

    assert out.count("\n") < 20
    for text in ("45/50", "feed, item 2: no", "and 2 more", "0.045 USDC, 0.005 pending 50 calls"):
        assert text in out
    assert (
        "Charged 0.0655 USDC, kept 0.0605 (0.045 for agents, 0.0155 in fees), to be refunded 0.005"
    ) in out


@pytest.mark.parametrize(
    ("refund", "words"),
    [
        ({"status": "paid", "amount": 2500}, "kept 0.00425 (0.001 for agents, 0.00325 in fees), r"),
        ({"status": "paid", "amount": 2500}, "in fees), refunded 0.0025\n"),
        ({"status": "unpaid", "amount": 2500}, "refund written off 0.0025\n"),
    ],
)
def test_a_settled_refund_is_shown_as_it_ended(shown, refund, words):
    only = step("a", "completed", call("feed"))
    assert words in shown(status("completed", "a", only, fees=3250, refund=refund))


@pytest.mark.parametrize(
    ("follow", "asked"),
    [
        (lambda service: service.wait("t"), ["wait=20"] * 3),
        (lambda service: service.wait("t", timeout=9.9), ["wait=9"] * 3),
        (lambda service: list(service.watch("t")), [None, "wait=1", "wait=1"]),
    ],
)
def test_the_service_is_asked_to_hold_a_poll_and_one_that_wont_is_not_hammered(
    service, monkeypatch, pauses, follow, asked
):
    for module in ("calls", "connection"):
        monkeypatch.setattr(f"distill_pipeline.{module}.monotonic", lambda: 0)
    running = proxy.replying(200, document("running", "a"))
    service.script(running, running, proxy.replying(200, document("completed", "a")))
    with Client(service.url) as caller:
        follow(caller)

    assert [seen.headers.get("prefer") for seen in service.seen] == asked
    assert pauses[-1] == 1


def test_a_canceled_task_whose_status_is_too_large_is_downloaded(service):
    moved = proxy.replying(303, headers={"Location": f"{service.url}/download"})
    service.script(moved, proxy.replying(200, document("partial", "a")))
    with Client(service.url) as caller:
        assert caller.cancel("t").status == "partial"
    assert [(seen.method, seen.path) for seen in service.seen] == [
        ("POST", "/entrypoints/pipeline/cancel/t"),
        ("GET", "/download"),
    ]
