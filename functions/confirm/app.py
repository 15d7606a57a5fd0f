"""Asks the chain about a caller's payment whose settlement gave no clear answer."""

from typing import Any

from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.payments.chain import Chain
from pipeline_core.services.confirm_charge import confirm
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
records = Records(settings.tasks_table, settings.ledger_table)
chain = Chain(Http(), settings.rpc_url, settings.network)


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    return confirm(event["task_id"], records, chain)
