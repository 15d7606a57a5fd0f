"""Every way that an agent can fail, with who ends up paid, and what is refunded."""

import pytest
from x402.extensions.payment_identifier import (
    declare_payment_identifier_extension,
    extract_payment_identifier,
)
from x402.schemas import PaymentPayload

from pipeline_core.money.transfer import Unknown
from tests.harness.caller import TRACE, TRACE_FORGE
from tests.harness.proxy import asking, challenging, encode, refusing, replying, rewriting, then
from tests.harness.taps import breaking, earnings, stand_in, timing_out

LOST = "The agent was paid, but its answer was lost"


@pytest.fixture
def trace(world):
    return stand_in(world, "trace")


@pytest.fixture
def forge(world, trace):
    return stand_in(world, "forge")


def with_output(**fields):
    def change(reply):
        reply["output"]["output"] |= fields
        return reply

    return rewriting(change)


ZOD = {
    "error": {
        "code": "invalid_input",
        "issues": [
            {
                "code": "invalid_union",
                "path": [],
                "message": "Invalid input",
                "errors": [
                    [{"path": ["payload", "usdc_paid"], "message": "expected string"}],
                    [{"path": ["task"], "message": "expected string"}],
                ],
            }
        ],
    }
}
UNSETTLED = {
    "success": False,
    "errorReason": "insufficient_funds",
    "transaction": "",
    "network": "x",
}
ERROR_ENVELOPE = {"distill_version": "1.0", "status": "error", "output": {"error": "model is down"}}

# What Forge does with each paid request → what the caller reads, and what Forge was paid.
FAILURES = {
    "verification refused": (
        refusing("insufficient_funds"),
        "HTTP 402 from agent: insufficient_funds",
        0,
    ),
    "settlement failed": (
        replying(402, {}, {"PAYMENT-RESPONSE": encode(UNSETTLED)}),
        "HTTP 402 from agent: insufficient_funds",
        0,
    ),
    "bare 402": (replying(402), "HTTP 402 from agent", 0),
    "invalid input": (
        replying(400, ZOD),
        "HTTP 400 from agent: payload.usdc_paid: expected string",
        0,
    ),
    "too large": (
        replying(413, {"error": "Payload too large", "message": "Send fewer rows."}),
        "HTTP 413 from agent: Send fewer rows.",
        0,
    ),
    "a page": (replying(404, "<html>" + "x" * 100_000), "HTTP 404 from agent", 0),
    "a 500 every time": (replying(500), "HTTP 500 from agent", 0),
    "silent": (
        timing_out,
        "The agent timed out after 60 s. The agent may yet collect its payment",
        0,
    ),
    "told to wait too long": (
        replying(429, {}, {"Retry-After": "9" * 400}),
        "HTTP 429 from agent",
        0,
    ),
    "error envelope": (
        rewriting(lambda reply: {**reply, "output": ERROR_ENVELOPE}),
        "The agent reported an error: model is down",
        20000,
    ),
    "bare error envelope": (
        rewriting(lambda _: ERROR_ENVELOPE),
        "The agent reported an error: model is down",
        20000,
    ),
    "not ready to sign": (
        with_output(ready_to_sign=False, error="IPFS is down"),
        "forge reported ready_to_sign: false (IPFS is down)",
        20000,
    ),
    "not JSON": (
        rewriting(lambda _: "<html>"),
        "The agent's answer is not valid JSON: Expecting value: line 1 column 1 (char 0)",
        20000,
    ),
    "no envelope": (
        rewriting(lambda _: [1]),
        "The agent's answer is not a Distill envelope",
        20000,
    ),
    "too deep": (
        rewriting(lambda _: "[" * 1_000_000),
        "The agent's answer is nested deeper than the limit of 100 levels",
        20000,
    ),
    "paid, then silent": (then(timing_out), f"The agent timed out after 60 s. {LOST}", 20000),
}


@pytest.mark.parametrize(("behave", "error", "paid"), FAILURES.values(), ids=FAILURES)
def test_a_later_steps_failure_is_partial_and_keeps_earlier_output(
    world, forge, behave, error, paid
):
    forge.on_every_paid(behave)
    status = world.run(TRACE_FORGE)

    first, second = status["steps"]
    assert (status["status"], status["failed_at"], status["error"]) == ("partial", "forge", error)
    assert (second["status"], second["output"], second["error"]) == ("failed", None, error)
    assert status["final_output"] == status["accumulated"] == first["output"]
    assert earnings(world) == {"trace": 10000} | ({"forge": paid} if paid else {})
    assert world.spent == 30000  # any refund waits for Forge's authorization to expire


def test_a_first_steps_failure_is_failed(world, trace, forge):
    trace.on_paid(replying(400, {"error": "no"}))
    status = world.run(TRACE_FORGE)

    assert (status["status"], status["failed_at"]) == ("failed", "trace")
    assert (status["final_output"], status["accumulated"], len(status["steps"])) == (None, {}, 1)
    assert status["payment"]["refund"] == {"status": "pending", "amount": None, "transaction": None}
    assert (earnings(world), forge.seen, world.spent) == ({}, [], 30000)


@pytest.mark.parametrize(
    "step",
    ["forge", {"agent": "forge", "input": {"score": 100, "task": "mine"}}],
    ids=["plain", "wired"],
)
def test_the_gate_halts_before_forge_and_refunds_its_share(world, forge, step):
    payload = {"log": "nope", "format": "openai"}
    status = world.run({"pipeline": ["trace", step], "payload": payload})

    assert (status["status"], status["failed_at"]) == ("partial", "forge")
    assert "can_submit: false" in status["error"]
    assert status["steps"][0]["output"]["error"] in status["error"]
    assert [(step["status"], bool(step["payment"])) for step in status["steps"]] == [
        ("completed", True),
        ("failed", False),
    ]
    assert (forge.seen, earnings(world)) == ([], {"trace": 10000})
    assert (status["payment"]["refund"]["amount"], world.spent) == (18000, 12000)


@pytest.mark.parametrize(
    ("terms", "says"),
    [
        ({"payTo": "0x" + "11" * 20}, "another payee"),
        ({"asset": "0x" + "11" * 20}, "another asset"),
        ({"network": "eip155:1"}, "another network"),
        ({"amount": "10001"}, "10001 base units, over its maximum of 10000"),
        ({"scheme": "upto"}, "no scheme that we can pay: upto"),
        ({"extra": {"assetTransferMethod": "permit2"}}, "exact by permit2"),
    ],
)
def test_terms_outside_the_pins_fail_the_step_unpaid(world, trace, terms, says):
    trace.behave = asking(**terms)
    status = world.run(TRACE)

    assert status["status"] == "failed"
    assert says in status["error"]
    assert (earnings(world), len(trace.seen), trace.paid) == ({}, 1, [])


def test_passing_faults_are_retried_with_the_same_authorization(world, trace):
    trace.on_paid(replying(503), replying(429, {}, {"Retry-After": "2"}), breaking)
    status = world.run(TRACE)

    attempts = trace.paid
    assert (status["status"], len(attempts)) == ("completed", 4)
    assert all(attempt.payment == attempts[0].payment for attempt in attempts)
    assert attempts[2].at - attempts[1].at >= 2
    assert earnings(world) == {"trace": 10000}


def test_a_passing_fault_at_a_sellers_facilitator_is_retried_under_one_nonce(world, trace):
    trace.on_paid(refusing("unable to estimate gas"), replying(402), refusing("HTTP 503"))

    assert (world.run(TRACE)["status"], len(trace.paid)) == ("completed", 4)
    assert len({seen.authorization["nonce"] for seen in trace.paid}) == 1


@pytest.mark.parametrize(("seconds", "lasts"), [(15, 70), (120, 120)])
def test_an_authorization_lasts_as_long_as_the_stack_or_the_timeout_needs(
    world, trace, seconds, lasts
):
    world.deploy(AuthorizationSeconds=seconds)
    world.run(TRACE)
    [seen] = trace.paid
    assert int(seen.authorization["validBefore"]) - seen.at == lasts


@pytest.mark.parametrize("loss", [breaking, replying(502)], ids=["dropped", "502"])
def test_an_answer_lost_after_payment_is_reported_and_not_paid_again(world, trace, loss):
    trace.on_paid(then(loss))
    status = world.run(TRACE)

    assert status["error"].endswith(LOST)
    assert status["steps"][0]["payment"]["status"] == "paid"
    assert world.sent(status["task_id"], "refund").moved == 18000
    assert (earnings(world), world.spent) == ({"trace": 10000}, 12000)


def test_a_lost_answer_is_reported_though_our_node_is_a_block_behind(world, trace):
    verdict, next_block = world.token.verdict, world.clock.now() + 2
    world.token.verdict = lambda t: verdict(t) if world.clock.now() >= next_block else Unknown()
    trace.on_paid(then(replying(502)))
    assert world.run(TRACE)["error"].endswith(LOST)


def test_a_seller_gets_an_identifier_if_it_takes_one_and_no_echo_of_its_description(world, trace):
    def demand(required):
        required["resource"] = {"url": "https://trace.example/", "description": "x" * 600}
        required["extensions"] = {"payment-identifier": declare_payment_identifier_extension(True)}

    world.run(TRACE)  # so that the terms it remembers have no identifier
    trace.reset()
    trace.script(challenging(demand))
    assert world.run(TRACE)["status"] == "completed"
    payment = PaymentPayload.model_validate(trace.seen[1].payment)
    assert extract_payment_identifier(payment) == trace.seen[1].authorization["nonce"][2:]
    assert payment.resource.description is None


def test_a_warm_step_pays_with_its_first_request(world, trace):
    assert [world.run(TRACE)["status"] for _ in range(2)] == ["completed"] * 2
    assert [bool(seen.payment) for seen in trace.seen] == [False, True, True]


def test_changed_terms_are_signed_again_under_the_same_nonce(world, trace):
    world.run(TRACE)
    trace.reset()
    trace.on_paid(asking(amount="9000"))
    status = world.run(TRACE)

    assert [seen.authorization["value"] for seen in trace.paid] == ["10000", "9000", "10000"]
    assert len({seen.authorization["nonce"] for seen in trace.paid}) == 1
    assert (status["status"], earnings(world)) == ("completed", {"trace": 20000})


def test_the_status_shows_the_most_that_any_signature_could_take(world, trace):
    trace.on_paid(asking(amount="9000"), replying(400))
    assert world.run(TRACE)["steps"][0]["payment"]["amount"] == 10000


def test_the_chain_corrects_an_agent_that_gives_no_receipt(world, trace):
    def without_receipt(seen, forward):
        response = forward()
        del response.headers["payment-response"]
        return response

    trace.on_paid(without_receipt)
    status = world.run(TRACE)

    assert world.task(status["task_id"]).hold.cost == 10000
    assert status["steps"][0]["payment"]["transaction"]
