"""The example workflows, through the command and the sandbox, with the chain as the judge."""

import json
import re
import threading

import pytest

from distill_pipeline import Client, Rejected
from distill_pipeline.sandbox.market.samples.feeds import CENTS
from tests.harness import proxy
from tests.harness.caller import eventually
from tests.harness.command import PROJECT, in_this_process
from tests.harness.rig import open_rig

EXAMPLES = PROJECT / "examples"
WORKFLOW_FEE, CALL_FEE = 3000, 250
MANUAL = """{
  "workflow": {
    "steps": [
      { "id": "a", "agent": "feed-a", "input": { "symbol": "{{ payload.symbol }}" },
        "optional": true },
      { "id": "b", "agent": ["feed-b", "feed-c"],
        "input": { "pair": { "base": "{{ payload.symbol }}" } } },
      { "id": "news", "agent": "search", "if": "{{ median([a.price, b.price]) > payload.limit }}",
        "input": { "query": "why is {{ payload.symbol }} at {{ b.price }}" } },
      { "id": "pages", "agent": "scrape", "for_each": "{{ news.results[:3] || `[]` }}",
        "max_items": 3, "input": { "url": "{{ item.url }}" } }
    ],
    "output": { "price": "{{ median([a.price, b.price]) }}", "titles": "{{ pages[].title }}" }
  },
  "payload": { "symbol": "ETH", "limit": 4000 }
}"""


@pytest.fixture
def pipeline(rig, caller, monkeypatch, capsys):
    monkeypatch.setenv("PIPELINE_URL", rig.sandbox.api_url)
    monkeypatch.setenv("PIPELINE_PRIVATE_KEY", caller.account.key.to_0x_hex())
    for name in ("PIPELINE_KEYSTORE", "PIPELINE_MAX_PRICE", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    return in_this_process(monkeypatch, capsys)


@pytest.fixture
def buy(pipeline, rig, caller):
    """Runs the command, and checks what the caller and each agent are left with."""

    def run(*arguments, price, calls, earned, stdin=b""):
        spent, before = caller.spent, rig.earnings()
        ran = pipeline(*arguments, "--json", stdin=stdin)
        assert ran.code == 0, ran.err
        status = json.loads(ran.out)
        rig.settled(status["task_id"])
        fees = WORKFLOW_FEE + CALL_FEE * calls

        assert (status["payment"]["amount"], status["payment"]["fees"]) == (price, fees)
        assert rig.earned_since(before) == earned
        assert caller.spent - spent == fees + sum(earned.values())
        return status

    return run


def test_research_reads_every_result_and_refunds_the_pages_it_did_not_need(buy):
    earned = {"search": 2000, "scrape": 5000, "summarize": 3000}
    status = buy("run", "-f", EXAMPLES / "research.yaml", price=18500, calls=7, earned=earned)
    found, pages, _ = status["steps"]

    assert (status["step_ids"], pages["items"]) == (["found", "pages", "answer"], 5)
    assert status["final_output"]["sources"] == [one["url"] for one in found["output"]["results"]]
    assert "x402" in status["final_output"]["summary"]


def test_research_is_rehearsed_for_free(pipeline, rig, caller):
    mocks = EXAMPLES / "research-mocks.yaml"
    ran = pipeline("quote", "-f", EXAMPLES / "research.yaml", "--mocks", mocks)

    assert (ran.code, caller.spent, rig["search"].seen) == (0, 0, [])
    assert 'item 1  {"url":"https://two.example/usdc"}' in ran.out
    assert "prompt  What is x402? x402 pays for an HTTP request. It is settled in USDC." in ran.out
    assert "summary  x402 pays for a request in USDC." in ran.out


def test_a_price_over_the_cap_names_the_flag_and_the_amount(pipeline, caller):
    ran = pipeline("run", "-f", EXAMPLES / "enrich.yaml", "--max-price", "0.05")
    assert (ran.code, caller.spent) == (2, 0)
    assert "pass --max-price 0.0655" in ran.err


def test_an_alert_is_bought_only_over_its_threshold(buy):
    alert, feed = ("run", "-f", EXAMPLES / "alert.json"), {"feed-a": 1000}
    over = buy(*alert, price=7750, calls=2, earned=feed | {"search": 2000})
    under = buy(*alert, "--set", "above:=5000", "--debug", price=7750, calls=1, earned=feed)

    assert (over["final_output"]["alert"], "ETH" in over["final_output"]["why"]) == (True, True)
    assert under["final_output"] == {"price": 4100.01, "alert": False, "why": None}
    assert under["steps"][0]["calls"][0]["input"] == {"symbol": "ETH"}


def test_a_canceled_task_is_resumed_by_its_payer_for_the_price_of_what_is_left(
    pipeline, buy, rig, caller
):
    gate, text = threading.Event(), "USDC pays. " * 1000  # too long to be kept out of S3
    lengthen = proxy.rewriting(lambda page: page | {"text": text})
    rig["scrape"].on_paid(lambda seen, forward: gate.wait(90) and lengthen(seen, forward))
    steps = [
        {"agent": "scrape", "input": {"url": "https://chains.example/base"}},
        {"agent": "summarize", "input": {"prompt": "{{ scrape.text }}"}},
    ]
    with Client(rig.sandbox.api_url, caller.account.key) as client:
        task_id = client.submit({"steps": steps}, keep_seconds=600).task_id
        eventually(lambda: rig["scrape"].paid)
        canceled = pipeline("cancel", task_id)
        gate.set()
        stopped = client.wait(task_id)
        rig.settled(task_id)
        assert client.cancel(task_id).status == "partial"
    stranger = rig.caller()
    with Client(rig.sandbox.api_url, stranger.account.key) as other, pytest.raises(Rejected) as no:
        other.submit(resume=task_id)

    assert (canceled.code, canceled.out.startswith("Canceled.")) == (0, True)
    assert (stopped.error_code, caller.spent) == ("canceled", WORKFLOW_FEE + CALL_FEE + 1000)
    assert (no.value.code, stranger.spent) == ("not_your_task", 0)
    resumed = buy("resume", task_id, price=6250, calls=1, earned={"summarize": 3000})
    assert (resumed["steps"][0]["reused"], resumed["steps"][0]["output"]["text"]) == (True, text)
    assert resumed["final_output"] == {"summary": "USDC pays."}


@pytest.mark.deep
class TestWithRefundsThatWait:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_rig(cls):
        # Ten calls at once can keep a small machine busy for longer than a feed's 3 seconds.
        agents = {feed: {"timeout_seconds": 10} for feed in ("feed-a", "feed-b", "feed-c")}
        with open_rig({"AuthorizationSeconds": "20"}, agents) as opened:
            yield opened

    def test_the_median_survives_a_feed_that_is_down(self, buy):
        earned = {"feed-a": 1000, "feed-b": 1000}
        status = buy("run", "-f", EXAMPLES / "median.yaml", price=6750, calls=3, earned=earned)

        assert status["final_output"] == {"symbol": "ETH", "price": 4100.77, "feeds": 2}
        assert "as flaky=down asks. The agent" in status["steps"][2]["error"]

    def test_of_fifty_rows_the_unknown_are_null_and_unpaid(self, buy):
        file = EXAMPLES / "enrich.yaml"
        status = buy("run", "-f", file, price=65500, calls=50, earned={"feed-a": 47000})
        symbols = re.findall(r"symbol: (\w+)", file.read_text(encoding="utf-8"))

        assert status["final_output"] == {
            "priced": 47,
            "prices": [
                pytest.approx(CENTS[s] / 100, abs=0.011) if s in CENTS else None for s in symbols
            ],
        }

    @pytest.mark.parametrize("down", [False, True])
    def test_feeds_a_fallback_a_condition_and_a_fan_out_work_together(self, buy, rig, down):
        if down:
            rig["feed-b"].on_every_paid(proxy.replying(400))
        earned = {"feed-a": 1000, "feed-c" if down else "feed-b": 1000}
        earned |= {"search": 2000, "scrape": 3000}
        piped = MANUAL.encode()
        status = buy("run", "-f", "-", stdin=piped, price=12750, calls=6 + down, earned=earned)

        assert status["final_output"]["price"] == (4099.24 if down else 4100.77)
        assert len(status["final_output"]["titles"]) == 3
