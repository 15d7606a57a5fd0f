"""Closes a finished task's account, and sends its refund if one is due."""

from typing import Any

from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.payments.chain import Chain
from pipeline_core.payments.facilitator import open_facilitator
from pipeline_core.payments.wallet import open_wallet
from pipeline_core.services.close_account import Books
from pipeline_core.store.subsidy import Subsidy
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
http = Http()
books = Books(
    Records(settings.tasks_table, settings.ledger_table),
    Subsidy(settings.ledger_table, settings.daily_subsidy_cap),
    Chain(http, settings.rpc_url, settings.network),
    open_facilitator(settings, http),
    open_wallet(settings),
)


def handler(event: dict[str, Any], _context: object) -> None:
    books.close(event["detail"]["task_id"])
