import json
import re
from types import SimpleNamespace

import pytest

from distill_pipeline.sandbox.market import open_market
from distill_pipeline.sandbox.market.samples import SAMPLES, FeedA, FeedB, FeedC, sample
from distill_pipeline.sandbox.market.samples.corpus import PAGES
from distill_pipeline.sandbox.market.samples.feeds import CENTS
from distill_pipeline.sandbox.sandbox import sandbox_registry
from pipeline_core.language.entries import Agent
from pipeline_core.language.registry import build_registry
from tests.sandbox.buyer import Buyer, http

ETH = {"symbol": "ETH"}
CALLS = {
    "feed-a": ETH,
    "feed-b": {"pair": {"base": "ETH"}},
    "feed-c": ETH,
    "search": {"query": "x402"},
    "scrape": {"url": PAGES[0].url},
    "summarize": {"prompt": "One sentence."},
    "finder-a": {"domain": "alder.example"},
    "finder-b": {"website": "alder.example"},
    "verifier": {"email": "hello@alder.example"},
}


def buy(market, buyer, agent, fields):
    url = market.agents[agent]
    if agent == "feed-a":
        return http.get(url, params=fields, headers=buyer.payment_header(url, "GET"))
    return http.post(url, json=fields, headers=buyer.payment_header(url))


def answer(agent, **fields):
    [kind] = [kind for kind in SAMPLES if kind.id == agent]
    return kind(delay=0).work(kind.takes(**fields))


def registry(market, agents, urls=None):
    return build_registry(sandbox_registry(market, agents, urls or {}))


@pytest.mark.parametrize("agent", CALLS)
def test_sample_is_paid_and_answers_as_its_entry_says(market, buyer, agent):
    entry = registry(market, {})[agent]
    before = market.balance(entry.pay_to)
    assert list(buy(market, buyer, agent, CALLS[agent]).json()) == entry.outputs
    assert buyer.spent == market.balance(entry.pay_to) - before == entry.max_price
    assert entry.protocol == ("query" if agent == "feed-a" else "json")
    assert "stand-in" in entry.description
    assert all(one.description and one.type != "any" for one in entry.inputs.values())


def test_samples_declare_what_they_require_and_are_in_no_deployment(market):
    entries = registry(market, {})
    required = {a: [n for n, one in entries[a].inputs.items() if one.required] for a in CALLS}
    assert required == {a: [] if a in ("feed-b", "feed-c") else [*CALLS[a]] for a in CALLS}
    assert entries["feed-c"].inputs["flaky"].enum == ["down", "once"]
    assert {entries[f"feed-{letter}"].timeout_seconds for letter in "abc"} == {3}
    assert not CALLS.keys() & build_registry({}).keys()


@pytest.mark.parametrize(
    ("agent", "fields", "status", "words"),
    [
        ("feed-a", {"symbol": "NOPE"}, 404, "NOPE"),
        ("feed-a", {}, 400, "symbol"),
        ("feed-b", {"pair": {"base": "NOPE"}}, 404, "NOPE"),
        ("feed-b", {"pair": {"base": "ETH", "quote": "EUR"}}, 404, "USD only"),
        ("feed-b", {}, 400, "pair"),
        ("feed-b", ["ETH"], 400, "JSON object"),
        ("feed-c", ETH | {"flaky": "often"}, 400, "flaky"),
        ("search", {"query": " "}, 400, "query"),
        ("scrape", {"url": "https://payments.example/missing"}, 404, "search"),
        ("summarize", {"prompt": ["a"]}, 400, "prompt"),
        ("summarize", {"prompt": "a", "sentences": 0}, 400, "sentences"),
    ],
)
def test_refusal_names_its_cause_and_is_not_charged(market, buyer, agent, fields, status, words):
    response = buy(market, buyer, agent, fields)
    assert (response.status_code, buyer.spent) == (status, 0)
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("flaky", "statuses", "spent"), [("down", [503, 503], 0), ("once", [503, 200], 2000)]
)
def test_flaky_feed_fails_for_each_payment_uncharged(market, buyer, flaky, statuses, spent):
    url, body = market.agents["feed-c"], ETH | {"flaky": flaky}
    for headers in (buyer.payment_header(url), buyer.payment_header(url)):
        assert [http.post(url, json=body, headers=headers).status_code for _ in "12"] == statuses
    assert buyer.spent == spent


def test_feeds_differ_a_little_on_every_symbol_and_write_two_decimals():
    for symbol in CENTS:
        prices = [feed(delay=0).quote(symbol)["price"] for feed in (FeedA, FeedB, FeedC)]
        assert len(set(prices)) == 3
        assert max(prices) - min(prices) < 0.06 + prices[0] / 1000
        assert all(re.fullmatch(r"\d+\.\d\d", json.dumps(price)) for price in prices)


def test_feed_reads_a_symbol_in_any_case_and_prefers_the_pair():
    quotes = [
        answer("feed-a", symbol=" eth "),
        answer("feed-b", pair={"base": "eth", "quote": "usd"}, symbol="BTC"),
        answer("feed-c", symbol="ETH"),
    ]
    assert quotes == [ETH | {"price": p, "currency": "USD"} for p in (4100.01, 4101.53, 4098.47)]


@pytest.mark.parametrize(
    ("query", "path", "words"),
    [
        ("why is ETH at 4100.01", "/eth-today", "4100"),
        ("FACILITATORS", "/facilitators", "facilitator"),
        ("retrying: the nonce", "/retries", "nonce"),
    ],
)
def test_search_puts_the_best_page_first_with_the_sentence_that_matches(query, path, words):
    best = answer("search", query=query)["results"][0]
    assert best["url"].endswith(path)
    assert words in best["snippet"]


@pytest.mark.parametrize(
    ("fields", "count"),
    [({"query": "zebra"}, 3), ({}, 5), ({"limit": 2}, 2), ({"limit": 4000.5}, 12)],
)
def test_search_gives_from_three_results_up_to_its_limit(fields, count):
    assert len(answer("search", **{"query": "x402 usdc eth agent"} | fields)["results"]) == count


def test_every_search_result_can_be_scraped():
    for result in answer("search", query="x402 usdc eth agent", limit=12)["results"]:
        page = answer("scrape", url=f"{result['url']}/#top")
        assert (page["url"], page["title"]) == (result["url"], result["title"])
        assert result["snippet"] in page["text"]


@pytest.mark.parametrize("write", [" ".join, lambda texts: json.dumps(texts, separators=",:")])
def test_summary_keeps_the_most_typical_sentences_in_order(write):
    texts = ["Agents pay in USDC. It rained.", "Lunch was late. Agents hold USDC."]
    summary = answer("summarize", prompt=f"Summarize for agents:\n{write(texts)}", sentences=2)
    assert summary == {"summary": "Agents pay in USDC. Agents hold USDC."}


def test_delay_holds_up_only_the_sample_that_it_names(monkeypatch):
    slept = []
    monkeypatch.setattr(sample, "time", SimpleNamespace(sleep=slept.append))
    with open_market(delays={"search": 1.5}) as market:
        for agent in ("search", "scrape"):
            buy(market, Buyer(market), agent, CALLS[agent])
    assert slept == [1.5, 0]


def test_operators_own_agent_replaces_the_sample_of_its_id_whole(market):
    url = "http://127.0.0.1:9/mine"
    own = Agent(url=url, max_price=0)
    assert registry(market, {"search": {"url": url, "max_price": 0}})["search"] == own
    assert registry(market, {"search": {"max_price": 0}}, {"search": url})["search"] == own


def test_entry_that_defines_no_agent_adjusts_or_removes_the_sample(market):
    entries = registry(market, {"search": {"timeout_seconds": 9}, "scrape": None})
    assert (entries["search"].timeout_seconds, entries["search"].max_price) == (9, 2000)
    assert "scrape" not in entries


def test_each_finder_knows_some_companies_that_the_other_does_not():
    sites = [f"company{number}.example" for number in range(30)]
    found = [
        (answer("finder-a", domain=site)["email"], answer("finder-b", website=site)["hits"])
        for site in sites
    ]
    assert len({(bool(a), bool(b)) for a, b in found}) == 4
    assert {answer("verifier", email=f"a@{site}")["valid"] for site in sites} == {True, False}
    assert answer("finder-a", domain=f" HTTPS://www.{sites[0]}/about")["email"] == found[0][0]
