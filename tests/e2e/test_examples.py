"""The contract's own examples, and every order of its four agents."""

import re
import threading
import uuid
from itertools import permutations, product

import pytest
from eth_abi import decode

from distill_pipeline.sandbox.market import sample_rows
from tests.harness import proxy
from tests.harness.caller import LOG, SHIELD_INPUT, TRACE, TRACE_FORGE, eventually

AGENTS = ("refine", "forge", "shield", "trace")
PRICES = {"trace": 10000, "forge": 20000, "refine": 20000, "shield": 5000}
EVERY_INPUT = {
    "log": LOG,
    "data": sample_rows(3),
    "task": "import",
    "tx_hash": "0xabc",
    "score": 90,
    **SHIELD_INPUT,
}
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


def feedback(status):
    calldata = bytes.fromhex(status["final_output"]["contract_payload"][10:])
    kinds = ["uint256", "int128", "uint8", "string", "string", "string", "string", "bytes32"]
    agent_id, score, _, tag1, tag2, *_ = decode(kinds, calldata)
    return agent_id, score, tag1, tag2


def test_trace_then_forge_completes_and_pays_each_agent(rig, caller):
    before = rig.earnings()
    answer = caller.buy(TRACE_FORGE)

    accepted = answer.json()
    assert answer.status_code == 200
    assert accepted.keys() == {"task_id", "status", "session_id"}
    assert accepted["status"] == "queued"
    assert uuid.UUID(accepted["session_id"]) != uuid.UUID(accepted["task_id"])
    receipt = proxy.decode(answer.headers["payment-response"])
    assert (receipt["success"], receipt["payer"]) == (True, caller.address)

    status = caller.wait(accepted["task_id"])
    assert status["status"] == "completed"
    assert feedback(status) == (54366, 100, "x402_execution", "execution_success")
    assert caller.spent == 30000
    assert rig.earned_since(before) == {"trace": 10000, "forge": 20000}
    assert status["payment"]["transaction"] == receipt["transaction"]


def test_a_completed_status_has_every_field_of_the_contract(caller):
    status = caller.run({**TRACE_FORGE, "session_id": "s-1"})

    trace, forge = status["steps"]
    assert (status["session_id"], status["pipeline"]) == ("s-1", ["trace", "forge"])
    assert [(step["agent"], step["status"]) for step in status["steps"]] == [
        ("trace", "completed"),
        ("forge", "completed"),
    ]
    assert all(isinstance(step["duration_ms"], int) for step in status["steps"])
    assert status["final_output"] == forge["output"]
    assert status["accumulated"] == trace["output"] | forge["output"]
    assert TIMESTAMP.fullmatch(status["started_at"])
    assert TIMESTAMP.fullmatch(status["completed_at"])
    assert status["started_at"] <= status["completed_at"]
    assert not {"failed_at", "error"} & status.keys()
    assert [step["payment"]["amount"] for step in status["steps"]] == [10000, 20000]
    assert "54366" in status["warnings"][0]


def test_forge_gets_the_envelope_with_traces_fields_mapped(rig, caller):
    log = "[2026-06-02 10:00:01] a in 1ms USDC: 0.1\n[2026-06-02 10:00:02] b in 2ms USDC: 0.2"
    payload = {"log": log, "agent_id": 6482}
    status = caller.run({"pipeline": ["trace", "forge"], "payload": payload, "session_id": "s-2"})

    assert rig["forge"].paid[0].json == {
        "distill_version": "1.0",
        "agent_id": "54366",
        "session_id": "s-2",
        "payload": {
            "agent_id": "6482",
            "task": "x402_execution",
            "tx_hash": "s-2",
            "score": 100,
            "usdc_paid": "300000",
            "success": True,
            "response_latency_ms": 3,
            "session_id": "s-2",
        },
    }
    assert feedback(status)[0] == 6482
    assert status["warnings"] == []


def test_a_failed_run_is_forged_as_failed(caller):
    log = "[2026-06-02 10:00:01] pay failed in 340ms. Status: ERROR"
    status = caller.run({"pipeline": ["trace", "forge"], "payload": {"log": log}})
    assert feedback(status)[1:] == (75, "x402_execution", "execution_failed")


def test_shield_then_refine_sends_on_only_the_sanitized_request(rig, caller):
    rows = sample_rows(4)
    status = caller.run(
        {"pipeline": ["shield", "refine"], "payload": {**SHIELD_INPUT, "data": rows}}
    )

    assert status["status"] == "completed"
    assert status["final_output"]["clean_data"] == status["accumulated"]["clean_data"] == rows
    [sent] = rig["refine"].paid
    assert sent.json["payload"]["request"] == status["steps"][0]["output"]["sanitized_request"]
    assert b"a@b.com" not in sent.body


ORDERS = [
    pytest.param(order, marks=() if order == AGENTS else pytest.mark.deep, id="-".join(order))
    for order in (*product(AGENTS, repeat=2), *permutations(AGENTS))
]


@pytest.mark.parametrize("pipeline", ORDERS)
def test_any_order_completes(rig, caller, pipeline):
    before = rig.earnings()
    status = caller.run({"pipeline": pipeline, "payload": EVERY_INPUT})

    assert status["status"] == "completed", status.get("error")
    assert caller.spent == 30000
    assert rig.earned_since(before) == {a: PRICES[a] * pipeline.count(a) for a in pipeline}


def test_status_is_live_while_a_step_runs(rig, caller):
    release = threading.Event()
    rig["forge"].on_paid(lambda seen, forward: release.wait(60) and forward())
    task_id = caller.submit(TRACE_FORGE)
    eventually(lambda: rig["forge"].paid)

    answer = caller.poll(task_id)
    release.set()

    status = answer.json()
    assert (status["status"], status["completed_at"]) == ("running", None)
    assert [step["status"] for step in status["steps"]] == ["completed", "running"]
    assert "forge_ready" in status["accumulated"]
    assert answer.headers["retry-after"] == "1"
    assert caller.wait(task_id)["status"] == "completed"
    assert "retry-after" not in caller.poll(task_id).headers


@pytest.mark.parametrize("task_id", [str(uuid.uuid4()), "nope", "a%20b", "%E2%98%83", "x" * 3000])
def test_an_unknown_task_is_404(caller, task_id):
    answer = caller.poll(task_id)
    assert answer.status_code == 404
    assert answer.json().keys() == {"error", "code"}


def test_two_steps_take_at_most_seven_state_transitions_and_no_wait(rig, caller):
    task_id = caller.run(TRACE_FORGE)["task_id"]
    machine, arn = rig.aws("stepfunctions"), rig.execution_arn(task_id)
    eventually(lambda: machine.describe_execution(executionArn=arn)["status"] == "SUCCEEDED")

    events = machine.get_execution_history(executionArn=arn)["events"]
    states = [
        e["stateEnteredEventDetails"]["name"] for e in events if e["type"].endswith("Entered")
    ]
    assert states == ["Step", "Next", "Step", "Next", "Finish"]


def test_logs_carry_the_ids_and_none_of_the_callers_data(rig, caller):
    body = {
        "pipeline": ["trace", "forge"],
        "payload": {"log": LOG.replace("fetch_data", "private_action")},
        "session_id": 'line\nbreak "quoted"',
        "callback_url": "https://your-agent.com/private_path?token=private_token",
        "callback_secret": "private_secret",
    }
    payment = caller.sign(body)
    task_id = caller.post(body, payment).json()["task_id"]

    def lines():
        return [line for line in rig.logs() if task_id in line]

    eventually(lambda: all(m in "".join(lines()) for m in ("Webhook attempt", "Hold closed")))
    assert all('"session_id":"line\\nbreak \\"quoted\\""' in line for line in lines())
    everything = "".join(rig.logs())
    assert "private_" not in everything
    assert payment["payload"]["signature"][2:] not in everything
    assert rig["trace"].paid[0].payment["payload"]["signature"][2:] not in everything


def test_prefer_wait_answers_with_the_whole_status(caller):
    payment = caller.sign(TRACE)
    answer = caller.post(TRACE, payment, {"Prefer": "respond-async, WAIT=999"})

    assert answer.headers["preference-applied"] == "wait=20"
    assert "payment-response" in answer.headers
    assert answer.json()["status"] == "completed"
    assert answer.json() == caller.poll(answer.json()["task_id"]).json()

    replay = caller.post(TRACE, payment, {"Prefer": "wait=20"})
    assert replay.json().keys() == {"task_id", "status", "session_id"}


def test_prefer_wait_gives_the_usual_answer_for_a_slower_task(rig, caller):
    release = threading.Event()
    rig["trace"].on_paid(lambda seen, forward: release.wait(60) and forward())
    answer = caller.buy(TRACE, {"Prefer": "wait=1"})
    release.set()

    assert answer.json().keys() == {"task_id", "status", "session_id"}
    assert "preference-applied" not in answer.headers
    assert caller.wait(answer.json()["task_id"])["status"] == "completed"
