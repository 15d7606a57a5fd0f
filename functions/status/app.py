"""Answers polls."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from urllib.parse import unquote

from pipeline_core.api.gateway import PREFIX, Answer, Api
from pipeline_core.api.status import get_status
from pipeline_core.infra.settings import Settings
from pipeline_core.services.read_status import StatusReader
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
records = Records(settings.tasks_table, settings.ledger_table)
statuses = StatusReader(Blobs(settings.bucket))
api = Api()
handler = api.handle
gc.freeze()
gc.enable()


@api.get(f"{PREFIX}/status/<task_id>")
def status(task_id: str) -> Answer:
    return get_status(unquote(task_id), records, statuses)
