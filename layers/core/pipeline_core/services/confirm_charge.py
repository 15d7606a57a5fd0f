"""Letting the chain decide a caller's payment whose settlement gave no clear answer."""

import time
from typing import Any

from pipeline_core.infra.telemetry import log_as, logger
from pipeline_core.payments.chain import Chain, ChainDown
from pipeline_core.runtime.executions import next_state
from pipeline_core.store.tasks import Records

_LONGEST_WAIT = 60


def confirm(task_id: str, records: Records, chain: Chain) -> dict[str, Any]:
    record = records.require(task_id)
    log_as(record)
    charge = record.account.charge
    if not charge.final:
        try:
            verdict = chain.charge_verdict(charge)
        except ChainDown as down:
            logger.warning("The RPC node is down", cause=str(down))
        else:
            logger.info("Read the payment from the chain", verdict=repr(verdict))
            record = records.update(record, lambda r: r.settle_charge(verdict, time.time()))
    if record.account.charge.final or record.account.outcome:
        return next_state(record)
    # A payment that is going to land does so in seconds. After that, look less and less often,
    # but once more as soon as the authorization has expired.
    now = time.time()
    wait = min((now - record.account.created_at) / 4, _LONGEST_WAIT)
    if now < charge.valid_before:
        wait = min(wait, charge.valid_before + 2 - now)
    return {"task_id": task_id, "next": "wait", "seconds": max(1, int(wait))}
