"""The x402 project's own clients, unchanged, against the sandbox."""

import asyncio
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from x402 import NoMatchingRequirementsError, x402Client, x402ClientSync
from x402.http import decode_payment_required_header
from x402.http.clients import x402_requests, x402HttpxClient
from x402.mechanisms.evm.exact import ExactEvmScheme
from x402.mechanisms.evm.signers import EthAccountSigner

from pipeline_core.api.discovery.bazaar import extensions_of, resource_of
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.publication import parse_publication
from tests.harness import proxy
from tests.harness.caller import LOG, TRACE_FORGE
from tests.harness.schemas import SCHEMAS

SCRIPT = """
import { buy } from "./buy.js";
console.log(JSON.stringify(await buy(JSON.parse(process.argv[1]))));
"""
VALIDATE = """
import { readFileSync } from "node:fs";
import { validateDiscoveryExtension } from "@x402/extensions/bazaar";
console.log(JSON.stringify(JSON.parse(readFileSync(0)).map(validateDiscoveryExtension)));
"""
# Every possible call is charged for, and none is made.
EACH = {"agent": "trace", "for_each": "{{ payload.logs }}", "input": {"log": "{{ item }}"}}
OVER_A_DOLLAR = {
    "workflow": {"steps": [EACH | {"if": "{{ payload.go }}", "max_items": 100}]},
    "payload": {"logs": [LOG] * 100, "go": False},
}


def in_node(node, script, *arguments, **options):
    command = [node, "--input-type=module", "--eval", script, *arguments]
    folder = Path(__file__).parent
    return json.loads(subprocess.check_output(command, cwd=folder, timeout=180, **options))


def buy_in_typescript(node, rig, caller, request, **options):
    order = {"url": rig.sandbox.api_url, "key": caller.account.key.to_0x_hex(), "request": request}
    return in_node(node, SCRIPT, json.dumps(order | options), stderr=subprocess.PIPE)


def invoke_url(rig):
    return f"{rig.sandbox.api_url}/entrypoints/pipeline/invoke"


def wallet(client, caller):
    return client.register("eip155:8453", ExactEvmScheme(EthAccountSigner(caller.account)))


def assert_bought(answer, caller):
    assert answer.status_code == 200, answer.text
    assert caller.wait(answer.json()["task_id"])["status"] == "completed"
    assert caller.spent == 30000


def test_the_typescript_client_pays_and_its_retry_finds_the_task(node, rig, caller):
    report = buy_in_typescript(node, rig, caller, TRACE_FORGE, losesAnAnswer=True)

    assert (report["status"], caller.spent) == ("completed", 30000)
    assert report["receipt"]["transaction"] == report["payment"]["transaction"]


def test_the_python_clients_httpx_wrapper_pays(rig, caller):
    async def buy():
        async with x402HttpxClient(wallet(x402Client(), caller), timeout=60) as http:
            return await http.post(invoke_url(rig), json=TRACE_FORGE)

    assert_bought(asyncio.run(buy()), caller)


def test_the_python_clients_requests_wrapper_pays_and_its_retry_finds_the_task(rig, caller):
    with x402_requests(wallet(x402ClientSync(), caller)) as session:
        session.trust_env = False
        first = session.post(invoke_url(rig), json=TRACE_FORGE, timeout=60)
        again = session.send(first.request, timeout=60)
    assert again.json()["task_id"] == first.json()["task_id"]
    assert_bought(again, caller)


def test_the_typescript_client_pays_over_a_dollar_once_its_cap_is_raised(node, rig):
    caller = rig.caller(funds=2_000_000)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        buy_in_typescript(node, rig, caller, OVER_A_DOLLAR)
    assert b"spendControls.maxAmountPerPayment" in refused.value.stderr

    raised = {"maxAmountPerPayment": "$5"}
    report = buy_in_typescript(node, rig, caller, OVER_A_DOLLAR, spendControls=raised)
    assert report["payment"]["amount"] > 1_000_000


def test_the_python_client_pays_over_a_dollar_once_its_cap_is_raised(rig):
    caller = rig.caller(funds=2_000_000)
    client = wallet(x402ClientSync(), caller)
    challenge = decode_payment_required_header(
        caller.post(OVER_A_DOLLAR).headers["payment-required"]
    )
    with pytest.raises(NoMatchingRequirementsError, match="max_amount_per_payment"):
        client.create_payment_payload(challenge)

    client.set_spend_controls({"max_amount_per_payment": "$5"})
    payment = client.create_payment_payload(challenge).model_dump(by_alias=True, exclude_none=True)
    task_id = caller.post(OVER_A_DOLLAR, payment).json()["task_id"]
    assert caller.wait(task_id)["payment"]["amount"] > 1_000_000


def test_the_typescript_bazaar_accepts_the_entry_of_any_published_schema(node):
    def entry(inputs):
        file = {"description": "d", "workflow": {"steps": [EACH]}, "inputs": inputs}
        publication = parse_publication("w", 1, rawjson.dump(file))
        resource = resource_of(publication, SimpleNamespace(public_url="https://pipeline.example"))
        return extensions_of(publication, resource)["bazaar"]

    entries = json.dumps([entry(inputs) for inputs in SCHEMAS.values()]).encode()
    verdicts = dict(zip(SCHEMAS, in_node(node, VALIDATE, input=entries), strict=True))
    assert verdicts == {name: {"valid": True} for name in SCHEMAS}


def test_the_suites_browser_client_finds_its_terms_in_the_body_and_pays_its_own_way(caller):
    """It falls back on the body if it can't see the header, and echoes no resource or extension."""
    challenge = caller.post(TRACE_FORGE)
    in_header = proxy.decode(challenge.headers["payment-required"])["accepts"][0]
    read = ("scheme", "network", "amount", "asset", "payTo", "maxTimeoutSeconds", "extra")
    accepted = {name: challenge.json()["accepts"][0][name] for name in read}
    assert accepted == in_header

    signed = caller.sign(TRACE_FORGE)["payload"]
    accepted["extra"] = {"name": "USD Coin", "version": "2"}
    payment = {"x402Version": 2, "accepted": accepted, "payload": signed}
    assert_bought(caller.post(TRACE_FORGE, payment), caller)
