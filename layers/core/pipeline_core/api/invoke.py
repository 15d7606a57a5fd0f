"""POST /entrypoints/pipeline/invoke"""

import re
import time
from collections.abc import Mapping

from pipeline_core.api.gateway import Answer, answer
from pipeline_core.api.status import POLL_AGAIN
from pipeline_core.domain.task import Record
from pipeline_core.infra.deadline import within
from pipeline_core.infra.telemetry import logger
from pipeline_core.payments.paywall import PaymentRefused, receipt_headers
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import parse_request
from pipeline_core.services.read_status import StatusReader, wait_for_end
from pipeline_core.services.sell import Checkout

# The gateway gives up at 30 s. The rest is for a cold start and the writes after a settlement.
DEADLINE_SECONDS = 23
LONGEST_WAIT = 20
_READ_SECONDS = 3  # for a status that is ready just as the wait ends
_PROBE = re.compile(rb"(\xef\xbb\xbf)?\s*(\{\s*\}\s*)?")
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})', re.IGNORECASE)


def post_invoke(
    body: bytes, headers: Mapping[str, str], checkout: Checkout, statuses: StatusReader
) -> Answer:
    began = time.time()
    deadline = began + DEADLINE_SECONDS
    if _PROBE.fullmatch(body) and "payment-signature" not in headers:
        # Crawlers and wallets ask for the terms this way.
        raise checkout.paywall.challenge(checkout.settings.price, PaymentRefused.missing())
    sale = checkout.invoke(parse_request(body), headers, deadline)
    record = sale.record
    if (wait := _preferred_wait(headers)) and not sale.replayed:
        record, status = _await_status(record, min(began + wait, deadline), checkout, statuses)
        if status:
            applied = {"Preference-Applied": f"wait={wait}"}
            return answer(200, status, receipt_headers(record.account) | applied)
    return answer(
        202 if record.account.charge.status == "pending" else 200,
        {"task_id": record.task_id, "status": record.status, "session_id": record.live.session_id},
        {
            **receipt_headers(record.account),
            **({} if record.account.outcome else POLL_AGAIN),
            **({"Idempotent-Replayed": "true"} if sale.replayed else {}),
        },
    )


def _preferred_wait(headers: Mapping[str, str]) -> int:
    wait = _WAIT.search(headers.get("prefer", ""))
    return min(int(wait[1]), LONGEST_WAIT) if wait else 0


def _await_status(
    record: Record, until: float, checkout: Checkout, statuses: StatusReader
) -> tuple[Record, Json | None]:
    def wait() -> tuple[Record, Json | None]:
        latest = wait_for_end(record, checkout.records, until)
        return latest, statuses.inline(latest) if latest.account.outcome else None

    try:
        return within(until + _READ_SECONDS, wait)
    except Exception:  # noqa: BLE001 - the caller has paid, and must get the task id
        logger.exception("Could not wait for the task")
        return record, None
