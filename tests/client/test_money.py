"""What the client signs, and what it does when it can't tell whether it has paid."""

import pickle
import socket
import time
import traceback

import pytest

from distill_pipeline import (
    Client,
    Order,
    OutcomeUnknown,
    PaymentRefused,
    Rejected,
    TaskNotFound,
    TermsDeclined,
    Unavailable,
)
from distill_pipeline.errors import AlreadySent
from tests.harness import proxy
from tests.harness.caller import LOG, eventually
from tests.harness.rig import open_rig

TRACE = (["trace"], {"log": LOG})


def offering(**terms):
    def behave(seen, forward):
        response = forward()
        required = proxy.decode(response.headers["payment-required"])
        required["accepts"][0] |= terms
        response.headers["payment-required"] = proxy.encode(required)
        return response

    return behave


def signatures(api):
    return {seen.headers["payment-signature"] for seen in api.paid}


def test_a_price_over_the_cap_is_never_signed(api, caller):
    with Client(api.url, caller.account.key, max_price=29999) as client:
        with pytest.raises(TermsDeclined, match=r"0\.03 USDC, over the cap of 0\.029999"):
            client.submit(*TRACE)
        assert not api.paid


def test_the_budget_covers_all_that_a_client_signs(api, caller):
    with Client(api.url, caller.account.key, budget=60000) as client:
        client.run(*TRACE)
        client.prepare(*TRACE)
        with pytest.raises(TermsDeclined, match="budget"):
            client.submit(*TRACE)
    assert caller.spent == 30000


def test_a_cap_in_dollars_is_not_mistaken_for_base_units(api, caller):
    with pytest.raises(ValueError, match="base units"):
        Client(api.url, caller.account.key, max_price=0.05)


@pytest.mark.parametrize(
    "terms",
    [
        {"asset": "0x" + "11" * 20},
        {"network": "eip155:1"},
        {"network": "eip155:84532"},  # whose USDC is another contract
        {"scheme": "upto"},
        {"amount": "-1"},
        {"amount": "100001"},
        {"payTo": "nobody"},
        {"maxTimeoutSeconds": -5},
        {"extra": {"assetTransferMethod": "permit2"}},
    ],
    ids=str,
)
def test_only_an_exact_payment_of_usdc_on_a_known_network_is_signed(client, api, terms):
    api.script(offering(**terms))
    with pytest.raises(TermsDeclined):
        client.submit(*TRACE)
    assert not api.paid


def test_an_authorization_lapses_within_five_minutes_whatever_is_asked(client, api):
    api.script(offering(maxTimeoutSeconds=10**9))
    authorization = proxy.decode(client.prepare(*TRACE).payment)["payload"]["authorization"]
    assert int(authorization["validBefore"]) <= time.time() + 300


@pytest.mark.parametrize(
    "fault",
    [
        proxy.dropping,
        proxy.then(proxy.dropping),
        proxy.then(proxy.replying(504)),
        proxy.then(proxy.replying(200, "<html>")),
        proxy.replying(429),
    ],
    ids=["request lost", "answer lost", "gateway timeout", "garbled", "throttled"],
)
def test_a_fault_is_met_with_the_very_same_payment(client, api, caller, fault):
    api.on_paid(fault, fault)

    assert client.run(*TRACE).status == "completed"
    assert (len(api.paid), len(signatures(api)), caller.spent) == (3, 1, 30000)


def test_an_order_with_no_retry_secret_is_not_said_to_have_cost_nothing(client, api, caller):
    api.script(offering(extra={"name": "USD Coin", "version": "2"}))
    client.send(order := client.prepare(*TRACE))
    with pytest.raises(AlreadySent, match="may have been charged"):
        client.resume(order)
    assert caller.spent == 30000


def test_retry_after_sets_the_pause(client, api, pauses):
    api.on_paid(proxy.replying(503, headers={"Retry-After": "7"}), proxy.replying(503))
    client.run(*TRACE)
    assert pauses == [7, 1]


def test_a_long_retry_after_is_reported_instead_of_slept_through(client, api, pauses):
    low = {"error": "The wallet is low.", "code": "wallet_low"}
    api.on_paid(proxy.replying(503, low, {"Retry-After": "3600"}))
    with pytest.raises(Unavailable, match="wallet is low"):
        client.submit(*TRACE)
    assert pauses == []


def test_a_facilitator_outage_is_known_to_have_cost_nothing(client, rig, caller):
    rig["facilitator"].behave = proxy.replying(500)
    with pytest.raises(Unavailable, match="This attempt was not charged"):
        client.submit(*TRACE)
    assert caller.spent == 0


def test_an_order_that_never_left_is_known_to_have_cost_nothing(client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Client(f"http://127.0.0.1:{deaf.getsockname()[1]}") as elsewhere:
            order = client.prepare(*TRACE)
            with pytest.raises(Unavailable):
                elsewhere.send(order)
            with pytest.raises(OutcomeUnknown):
                elsewhere.resume(order)


def test_an_unknown_outcome_is_resumed_by_another_process_without_a_key(client, api, caller):
    api.on_paid(*[proxy.then(proxy.dropping)] * 5)
    with pytest.raises(OutcomeUnknown) as raised:
        client.submit(*TRACE)
    saved = pickle.loads(pickle.dumps(raised.value)).order.model_dump_json()

    with Client(api.url) as later:
        task_id = later.resume(Order.model_validate_json(saved)).task_id
        assert later.wait(task_id).status == "completed"
    assert (len(signatures(api)), caller.spent) == (1, 30000)


@pytest.mark.parametrize(
    "last",
    [
        proxy.replying(403, {"message": "Forbidden"}),
        proxy.replying(503, {"error": "Low.", "code": "wallet_low"}, {"Retry-After": "60"}),
    ],
    ids=["a firewall's refusal", "a harmless 503"],
)
def test_a_later_fault_does_not_clear_the_doubt_about_an_earlier_attempt(client, api, last):
    api.on_paid(proxy.then(proxy.dropping), last)
    with pytest.raises(OutcomeUnknown):
        client.submit(*TRACE)


def test_a_refused_payment_is_not_signed_again(api, rig):
    with Client(api.url, rig.caller(funds=1).account.key) as client:
        with pytest.raises(PaymentRefused, match="insufficient"):
            client.submit(*TRACE)
        assert len(api.paid) == 1


def test_a_payment_does_not_follow_a_redirect(client, api):
    with proxy.proxy_to() as stranger:
        api.on_paid(proxy.replying(307, headers={"Location": stranger.url}))
        with pytest.raises(OutcomeUnknown):
            client.submit(*TRACE)
    assert not stranger.seen


def test_a_settlement_in_doubt_gives_a_task_to_wait_for(client, api, rig, caller):
    rig["facilitator"].script(
        proxy.then(proxy.replying(500)), when=lambda seen: seen.path.endswith("/settle")
    )
    answers = []
    api.on_paid(lambda seen, forward: answers.append(forward()) or answers[0])
    task_id = client.submit(*TRACE).task_id

    assert client.wait(task_id).status == "completed"
    assert (answers[0].status_code, len(api.paid), caller.spent) == (202, 1, 30000)


def test_an_idempotency_key_buys_one_task_for_one_request(client, caller):
    first = client.run(*TRACE, idempotency_key="job 7")
    again = client.run(*TRACE, idempotency_key="job 7")
    with pytest.raises(Rejected) as raised:
        client.run(["trace"], {"log": "another"}, idempotency_key="job 7")

    assert (again.task_id, caller.spent) == (first.task_id, 30000)
    assert raised.value.code == "idempotency_key_reused"


@pytest.mark.deep
def test_an_order_whose_result_has_expired_is_not_bought_again():
    with open_rig({"TaskTtlSeconds": "1"}) as rig:
        caller = rig.caller()
        with Client(rig.sandbox.api_url, caller.account.key) as client:
            order = client.prepare(*TRACE)
            task_id = client.send(order).task_id
            eventually(lambda: caller.poll(task_id).status_code == 404)
            with pytest.raises(TaskNotFound, match="Nothing more was charged") as raised:
                client.resume(order)
        assert (raised.value.task_id, caller.spent) == (task_id, 30000)


@pytest.mark.parametrize("key", ["ab" * 31, "0x" + "ab" * 31 + "zz", "ff" * 32, "abab abab"])
def test_a_bad_key_is_never_quoted(key):
    with pytest.raises(ValueError, match="64 hex digits") as raised:
        Client("https://pipeline.example", key)
    assert key not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None
