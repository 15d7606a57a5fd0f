"""Trace → Forge on a stack that has no Forge server."""

import pytest

from distill_pipeline import Client
from distill_pipeline.sandbox import open_sandbox
from tests.harness.caller import LOG, eventually


@pytest.mark.deep
def test_it_completes_and_only_trace_is_paid():
    """The sandbox's web turns Pinata's upload down, so this also shows that the key can be read."""
    key = "a-pinata-key"
    with open_sandbox({"ForgeMode": "builtin", "PinataJwt": key}) as sandbox:
        status = Client(sandbox.api_url, sandbox.buyer_key).run(["trace", "forge"], {"log": LOG})
        earned = [sandbox.market.balance(sandbox.market.payees[a]) for a in ("trace", "forge")]
        logs, group = sandbox.emulator.client("logs"), sandbox.stack.resource("FunctionLogs")

        def once_the_task_has_finished():
            text = str(logs.filter_log_events(logGroupName=group)["events"])
            return "Task finished" in text and text

        logged = eventually(once_the_task_has_finished)

    assert (status.status, status.final_output["ready_to_sign"]) == ("completed", True)
    assert earned == [10000, 0]
    assert '"cause":"HTTP 502"' in logged
    assert key not in logged
