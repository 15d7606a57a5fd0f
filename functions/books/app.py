"""Closes a finished task's hold, pays a debt, or checks that the wallet can sign."""

from typing import Any

from pipeline_core.bootstrap import Parts

parts = Parts(patience=10)  # opened on first use, so that a wallet that won't open can be reported


def handler(event: dict[str, Any], _context: object) -> dict[str, str | None] | None:
    if "ResponseURL" in event:
        return {"problem": parts.check_wallet.for_cloudformation(event)}
    if event.get("check") == "wallet":
        return {"problem": parts.check_wallet()}
    if "debt" in event["detail"]:
        parts.pay_debt(event["detail"]["debt"])
    else:
        parts.close_hold(event["detail"]["task_id"])
    return None
