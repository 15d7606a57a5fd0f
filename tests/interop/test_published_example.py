"""One published workflow, bought three ways, with the chain as the judge of its author's pay."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from distill_pipeline.sandbox.emulator import run_emulator
from distill_pipeline.sandbox.sandbox import deploy, sandbox_registry
from distill_pipeline.sandbox.stack import STACK_NAME
from tests.harness.caller import Caller
from tests.harness.command import PIPELINE, PROJECT
from tests.harness.mcp_clients import ended, over_http
from tests.harness.rig import Rig

EXAMPLE = PROJECT / "examples/published-research.yaml"
QUESTION = {"question": "What is x402?"}
AUTHOR, MARKUP = "0x" + "22" * 20, 5000
PRICE = 3000 + 5 * 250 + 2000 + 3 * 1000 + 3000 + MARKUP
SCRIPT = """
import { ExactEvmScheme } from "@x402/evm";
import { wrapFetchWithPaymentFromConfig } from "@x402/fetch";
import { privateKeyToAccount } from "viem/accounts";

const [url, key, body] = process.argv.slice(1);
const paying = wrapFetchWithPaymentFromConfig(fetch, {
  schemes: [{ network: "eip155:8453", client: new ExactEvmScheme(privateKeyToAccount(key)) }],
});
const headers = { "Content-Type": "application/json" };
console.log(await (await paying(url, { method: "POST", headers, body })).text());
"""


@pytest.fixture
def published(rig):
    """Other tests share the stack, and expect nothing to be published."""
    publish = [PIPELINE, "workflows", "publish", "research", EXAMPLE, "--stack", STACK_NAME]
    subprocess.run(publish, env=os.environ | rig.sandbox.emulator.environment, check=True)
    yield
    with rig.core() as parts:
        parts.publications.remove("research")


@pytest.mark.usefixtures("published")
def test_each_way_of_buying_the_example_pays_its_author_once(node, rig):
    url, market, sold = f"{rig.sandbox.api_url}/entrypoints/research/invoke", rig.market, []
    before = market.balance(AUTHOR)

    def check(task_id, spent):
        sold.append(rig.caller(0).wait(task_id))
        rig.settled(task_id)
        assert sold[-1]["final_output"]["summary"]
        assert len(sold[-1]["final_output"]["sources"]) == 3
        assert (spent(), market.balance(AUTHOR) - before) == (PRICE, len(sold) * MARKUP)

    script = rig.caller()
    order = [url, script.account.key.to_0x_hex(), json.dumps(QUESTION)]
    command = [node, "--input-type=module", "--eval", SCRIPT, *order]
    answer = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, timeout=180))
    check(answer["task_id"], lambda: script.spent)

    async def converse(mcp):
        assert "research" in [tool.name for tool in (await mcp.list_tools()).tools]
        return await ended(mcp, await mcp.call_tool("research", QUESTION))

    assistant = rig.caller()
    check(over_http(assistant, converse)["task_id"], lambda: assistant.spent)

    with run_emulator() as emulator:
        other = Rig(deploy(market, emulator, {}, sandbox_registry(market, {}, {})), {})
        step = {"id": "theirs", "agent": {"url": url, "max_price": PRICE}, "input": QUESTION}
        customer = Caller(other.sandbox)
        outer = customer.run({"workflow": {"steps": [step]}})
        assert outer["status"] == "completed", outer
        other.settled(outer["task_id"])
    check(outer["final_output"]["task_id"], lambda: customer.spent - 3000 - 250)

    assert outer["final_output"]["final_output"] == sold[0]["final_output"]
    assert sold[-1]["payment"]["payer"].lower() == other.sandbox.wallet_address.lower()
    assert len({task["task_id"] for task in sold}) == 3
