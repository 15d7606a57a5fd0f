"""Callers whose wallet is a contract."""

from tests.harness.caller import TRACE, Caller
from tests.harness.proxy import replying
from tests.harness.smart_wallet import SmartWallet


def test_a_keyed_retry_is_recognised_after_the_balance_is_spent(rig):
    wallet, key = SmartWallet(rig.market), {"Idempotency-Key": "k"}
    caller = Caller(rig.sandbox, 30000, wallet)
    task_id = caller.buy(TRACE, key).json()["task_id"]
    assert (caller.wait(task_id)["status"], caller.spent) == ("completed", 30000)
    assert caller.buy(TRACE, key).json()["task_id"] == task_id

    rig["rpc"].behave = replying(500)
    assert caller.buy(TRACE, key).status_code == 503  # a 402 would ask them to pay again
