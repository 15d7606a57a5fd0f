"""Published workflows by name, --output and `pipeline sign`."""

import json
import subprocess

import pytest

from tests.harness import proxy
from tests.harness.answers import ACCEPTED, CHALLENGE, QUOTED, SALE, listing, showing
from tests.harness.caller import LOG

NO_AGENT = proxy.replying(400, {"error": "No such agent.", "code": "unknown_agent"})


def curl(url, header, body):
    command = ["curl", "-q", "-sS", "--noproxy", "*", "-H", header, "--data-binary", body, url]
    return json.loads(subprocess.check_output(command, timeout=60))


def test_a_name_that_is_no_agent_buys_the_published_workflow(typed, service):
    service.script(NO_AGENT, listing("price"), QUOTED, CHALLENGE, ACCEPTED, showing())
    ran = typed("run", "Price", "--set", "symbol=ETH")
    assert (ran.code, "refunded" in ran.out) == (0, True)
    assert [seen.json for seen in service.paid] == [
        {"workflow": "price", "payload": {"symbol": "ETH"}}
    ]


def test_a_published_workflow_is_quoted_by_name(typed, service):
    service.script(NO_AGENT, listing("price"), QUOTED)
    assert (typed("quote", "price").code, service.seen[-1].json["workflow"]) == (0, "price")


def test_a_quote_lists_each_choice_with_its_price(typed, service, tmp_path):
    choices = [{"agent": "a", "price": 1000}, {"agent": "b", "price": 3000}]
    step = {"id": "email", "agent": "a", "cost": 4000, "max_calls": 2, "choices": choices}
    steps = [step | {"inputs": {}, "passes_through": False}]
    service.script(proxy.replying(200, {**SALE, "cost": 4000, "steps": steps, "warnings": []}))
    (tmp_path / "w.yaml").write_text("workflow: { steps: [{ id: email, agent: [a, b] }] }")

    lines = ["email  0.004 USDC for up to 2 calls", "  1. a  0.001 USDC", "  2. b  0.003 USDC"]
    assert "\n".join(lines) in typed("quote", "-f", "w.yaml").out


@pytest.mark.parametrize(
    ("names", "answer", "code"), [(["trace"], QUOTED, 0), (["price", "trace"], NO_AGENT, 2)]
)
def test_agents_cost_no_extra_request(typed, service, names, answer, code):
    service.script(answer)
    assert (typed("quote", *names).code, len(service.seen)) == (code, 1)


@pytest.mark.parametrize(
    ("listed", "hint"),
    [
        (listing("other"), ""),
        (proxy.replying(404, {"error": "No route.", "code": "not_found"}), ""),
        (listing("price"), ' Nor is it a published workflow. Did you mean "price"?'),
    ],
)
def test_a_name_that_is_neither_is_refused_as_an_agent(typed, service, listed, hint):
    service.script(NO_AGENT, listed)
    ran = typed("run", "prise")
    assert (ran.code, ran.err) == (2, f"Error: No such agent.{hint}\n")


@pytest.mark.parametrize("words", [("run", "trace"), ("resume", "old"), ("status", "t")])
def test_each_command_saves_the_result_and_keeps_json_output_clean(typed, service, tmp_path, words):
    paying = [] if "status" in words else [QUOTED, CHALLENGE, ACCEPTED]
    service.script(*paying, showing(final_output=[{"a": 1}]))
    ran = typed(*words, "--output", "out.jsonl", "--json")
    assert (ran.code, json.loads(ran.out)["task_id"]) == (0, "t")
    assert (tmp_path / "out.jsonl").read_text() == '{"a":1}\n'


@pytest.mark.parametrize("name", ["absent/out.csv", ".", "new/", "-", "x" * 300])
def test_a_file_that_cannot_be_written_is_refused_before_paying(typed, service, name):
    ran = typed("run", "trace", "--output", name)
    assert (ran.code, ran.err.count("\n"), service.seen) == (2, 1, [])


def test_a_task_with_no_result_leaves_files_as_they_were(typed, service, tmp_path):
    (tmp_path / "old.csv").write_text("mine")
    service.behave = showing("failed")
    assert [typed("status", "t", "-o", name).code for name in ("old.csv", "new.csv")] == [4, 4]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.csv": "mine"}


def test_a_write_that_fails_after_paying_says_how_to_get_the_result(typed, service, tmp_path):
    def accepted(seen, forward):
        (tmp_path / "out.json").mkdir()
        return ACCEPTED(seen, forward)

    service.script(QUOTED, CHALLENGE, accepted, showing(final_output=1))
    ran = typed("run", "trace", "-o", "out.json")
    assert (ran.code, "pipeline status t --output FILE" in ran.err) == (5, True)


def test_sign_prints_the_header_alone_and_sends_no_payment(typed, service):
    service.script(QUOTED, CHALLENGE)
    ran = typed("sign", "trace")
    name, value = ran.out.split()
    assert (ran.code, name, service.paid, "0.03" in ran.err) == (0, "PAYMENT-SIGNATURE:", [], True)
    assert proxy.decode(value)["payload"]["authorization"]["value"] == "30000"


def test_sign_prints_nothing_over_the_cap(typed, service):
    service.script(QUOTED, CHALLENGE)
    ran = typed("sign", "trace", "--max-price", "0.02")
    assert (ran.code, ran.out, "--max-price 0.03" in ran.err) == (2, "", True)


def test_curl_buys_one_task_with_a_signed_header(pipeline, api, caller, client, tmp_path):
    (body := tmp_path / "b.json").write_text(
        json.dumps({"pipeline": ["trace"], "payload": {"log": LOG}})
    )
    header = pipeline("sign", "-f", body).out.strip()
    assert caller.spent == 0

    url = f"{api.url}/entrypoints/pipeline/invoke"
    first, again = (curl(url, header, f"@{body}") for _ in range(2))

    assert client.wait(first["task_id"]).status == "completed"
    assert (again["task_id"], caller.spent) == (first["task_id"], 30000)


@pytest.mark.deep
def test_a_published_workflow_takes_rows_by_name_and_is_paid_with_curl(
    pipeline, rig, api, monkeypatch, tmp_path
):
    for name, value in rig.sandbox.emulator.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PIPELINE_STACK", rig.sandbox.stack.name)
    monkeypatch.chdir(tmp_path)
    step = {"id": "a", "agent": "feed-a", "for_each": "{{ payload.rows }}"}
    step["input"] = {"symbol": "{{ item.symbol }}"}
    offer = {"description": "Prices.", "inputs": {"type": "object"}}
    offer["workflow"] = {"steps": [step], "output": "{{ a[].{price: price} }}"}
    (tmp_path / "offer.json").write_text(json.dumps(offer))
    (tmp_path / "rows.csv").write_text("symbol\r\nETH\r\nBTC\r\n", encoding="utf-8-sig")
    assert pipeline("workflows", "publish", "prices", "offer.json").code == 0
    try:
        ran = pipeline("run", "prices", "--set", "rows:=@rows.csv", "--output", "out.csv")
        header = pipeline("sign", "prices", "--set", "rows:=@rows.csv").out.strip()
        body = json.dumps({"rows": [{"symbol": "ETH"}, {"symbol": "BTC"}]})
        bought = curl(f"{api.url}/entrypoints/prices/invoke", header, body)
    finally:
        pipeline("workflows", "remove", "prices")

    assert (ran.code, ran.err) == (0, "")
    header, *prices = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").split()
    assert (header, len(prices)) == ('"price"', 2)
    assert pipeline("status", bought["task_id"], "--wait").code == 0
