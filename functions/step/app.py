"""Runs one step of a task, and pays its agent."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from typing import Any

from pipeline_core.infra.egress import Egress
from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.payments.chain import Chain
from pipeline_core.payments.wallet import open_wallet
from pipeline_core.planning.registry import load_registry
from pipeline_core.runtime.executions import next_state
from pipeline_core.sellers.buying import Buyer
from pipeline_core.services.run_call import StepRunner
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
http = Http()
runner = StepRunner(
    settings,
    load_registry(settings.network_id),
    Records(settings.tasks_table, settings.ledger_table),
    Blobs(settings.bucket),
    Buyer(http, open_wallet(settings), settings.network),
    Egress.from_settings(settings),
    Chain(http, settings.rpc_url, settings.network),
)
gc.freeze()
gc.enable()


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    return next_state(runner.run(event["task_id"], event["index"]))
