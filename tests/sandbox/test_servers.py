import httpx
import pytest
from flask import Flask

from distill_pipeline.sandbox.market import (
    Delivery,
    Inbox,
    open_market,
    paywalled,
    sample_rows,
    serve,
)
from distill_pipeline.sandbox.market.inbox import MAX_DELIVERIES
from tests.sandbox.buyer import Buyer, http


@pytest.mark.parametrize(("query", "rows"), [("", 20), ("?rows=3", 3), ("?rows=many", 20)])
def test_example_api_serves_sample_rows(market, query, rows):
    response = http.get(f"{market.web_url}/txns{query}", headers={"host": "api.example.com"})
    assert response.json() == sample_rows(rows)


def test_webhook_lands_in_the_inbox(market):
    headers = {"Host": "your-agent.com", "X-Distill-Task-Id": "t-1"}
    response = http.post(f"{market.web_url}/webhooks/distill", content=b"{ }", headers=headers)
    assert response.status_code == 200
    delivery = market.inbox.wait("t-1", timeout=5)
    assert (delivery.path, delivery.body) == ("/webhooks/distill", b"{ }")
    assert http.get(f"{market.web_url}/inbox").json()[-1]["headers"] == delivery.headers


def test_full_inbox_forgets_its_oldest_delivery():
    inbox = Inbox()
    for number in range(MAX_DELIVERIES + 1):
        inbox.record(Delivery("/", {"x-distill-task-id": str(number)}, b""))
    assert inbox.wait("1", timeout=0) == inbox.deliveries[0]
    with pytest.raises(TimeoutError):
        inbox.wait("0", timeout=0)


def test_any_other_host_is_a_502(market):
    response = http.get(market.web_url, headers={"host": "elsewhere.test"})
    assert (response.status_code, response.text) == (502, "The sandbox reaches loopback only.\n")


def test_any_flask_route_can_be_paywalled(market, buyer):
    app, payee = Flask(__name__), "0x" + "2" * 40
    app.add_url_rule("/quote", view_func=lambda: {"quote": 42})
    paywalled(app, "GET /quote", price=7, pay_to=payee, facilitator_url=market.facilitator_url)
    with serve(app) as origin:
        url = f"{origin}/quote"
        assert http.get(url, headers=buyer.payment_header(url, "GET")).json() == {"quote": 42}
    assert market.balance(payee) == 7


def test_market_is_silent_and_closes_its_ports(capfd, caplog):
    with open_market(delays={"trace": 0.01}) as market:
        assert Buyer(market).call("trace", {"log": "hello"}).status_code == 200
        assert Buyer(market, funds=0).call("trace", {"log": "hello"}).status_code == 402
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    for url in (market.rpc_url, market.facilitator_url, market.web_url, *market.agents.values()):
        with pytest.raises(httpx.ConnectError):
            http.get(url)
