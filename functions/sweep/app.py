"""Runs each minute, to finish what dead processes left and to erase expired data."""

import time

from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.payments.chain import Chain
from pipeline_core.services.sweep import Sweep
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
sweep = Sweep(
    settings,
    Records(settings.tasks_table, settings.ledger_table),
    Blobs(settings.bucket),
    Chain(Http(), settings.rpc_url, settings.network),
)


def handler(_event: object, _context: object) -> None:
    sweep.run(time.time())
