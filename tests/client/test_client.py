"""The client on a good day, and its free calls."""

import threading

import pytest

from distill_pipeline import Client, Rejected, StillRunning, TaskNotFound, Unavailable
from distill_pipeline.sandbox.market import sample_rows
from tests.harness import proxy
from tests.harness.caller import LOG


def test_run_pays_once_and_gets_the_result_without_polling(client, api, caller):
    status = client.run(["trace", "forge"], {"log": LOG}, session_id="s-1")

    assert (status.status, status.session_id) == ("completed", "s-1")
    assert status.final_output["ready_to_sign"] is True
    assert [step.payment.amount for step in status.steps] == [10000, 20000]
    assert caller.spent == status.payment.amount == 30000
    assert [seen.headers["prefer"] for seen in api.paid] == ["wait=20"]


def test_a_failed_task_is_a_result_and_not_an_exception(client, rig):
    rig["forge"].behave = proxy.replying(400, {"error": "no"})
    status = client.run(["trace", "forge"], {"log": LOG})
    assert (status.status, status.failed_at) == ("partial", "forge")


def test_a_status_too_large_to_answer_with_is_downloaded(client, caller):
    status = client.run(["refine"], {"data": sample_rows(10_000)})

    assert caller.poll(status.task_id, follow_redirects=False).status_code == 303
    assert status.status == "completed"
    assert len(status.raw) > 6_000_000


def test_a_wait_that_runs_out_names_the_task_and_can_be_taken_up_again(client, rig):
    gate = threading.Event()
    rig["trace"].on_paid(lambda seen, forward: gate.wait(60) and forward())
    with pytest.raises(StillRunning) as raised:
        client.run(["trace"], {"log": LOG}, timeout=0)
    gate.set()
    assert client.wait(raised.value.task_id).status == "completed"


def test_polling_rides_out_faults(client, api):
    task_id = client.submit(["trace"], {"log": LOG}).task_id
    api.script(proxy.dropping, proxy.replying(502), proxy.replying(200, "<html>"))
    assert client.wait(task_id).status == "completed"


def test_an_outage_after_payment_names_the_task(client, api):
    api.behave = lambda seen, forward: (
        proxy.replying(500)(seen, forward) if seen.method == "GET" else forward()
    )
    with pytest.raises(Unavailable) as raised:
        client.run(["trace"], {"log": LOG}, timeout=0)
    api.reset()
    assert client.wait(raised.value.task_id).status == "completed"


def test_any_json_that_an_agent_may_return_can_be_read(client, rig):
    output = '{"long":' + "9" * 5000 + ',"exact":0.10000000000000000001,"half":"\\ud800"}'
    envelope = f'{{"distill_version":"1.0","status":"ok","output":{output}}}'
    rig["trace"].on_paid(proxy.rewriting(lambda _: envelope))

    status = client.run(["trace"], {"log": LOG})

    assert output.encode() in status.raw
    assert status.final_output["long"] == 10**5000 - 1


def test_quotes_and_the_catalog_need_no_wallet(rig, api):
    with Client(f"{api.url}/entrypoints/pipeline/invoke") as client:
        quote = client.quote(["trace", "forge"], {"log": LOG})
        catalog = client.agents()
        with pytest.raises(ValueError, match="needs a wallet"):
            client.submit(["trace"], {"log": LOG})

    assert (quote.price, [step.cost for step in quote.steps]) == (30000, [10000, 20000])
    assert {agent.id for agent in catalog.agents} == set(rig.market.agents)


def test_a_bad_request_is_rejected_before_anything_is_signed(client, api):
    with pytest.raises(Rejected, match='Did you mean "trace"'):
        client.run(["trase"], {"log": LOG})
    with pytest.raises(TypeError, match="idempotence_key"):
        client.run(["trace"], {"log": LOG}, idempotence_key="k")
    assert not api.paid


def test_an_unknown_task_is_not_found(client):
    with pytest.raises(TaskNotFound):
        client.status("00000000-0000-4000-8000-000000000000")


@pytest.mark.parametrize("url", ["", "example.com", "http://example.com", "https://", "ftp://x"])
def test_a_url_that_is_unsafe_to_pay_at_is_refused(url):
    with pytest.raises(ValueError, match="https://"):
        Client(url)
