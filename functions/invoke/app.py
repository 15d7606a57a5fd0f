"""Takes a caller's payment and starts their task. It can't sign with the wallet."""

import gc

gc.disable()  # start-up makes almost no garbage, and looking for it is a tenth of a cold start

from pipeline_core.api import bazaar
from pipeline_core.api.gateway import PREFIX, Answer, Api, read_body
from pipeline_core.api.invoke import post_invoke
from pipeline_core.infra.guard import Guard
from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.payments.address import payee_address, wallet_address
from pipeline_core.payments.chain import Chain
from pipeline_core.payments.facilitator import open_facilitator
from pipeline_core.payments.paywall import Paywall
from pipeline_core.planning.registry import load_registry
from pipeline_core.services.quote import Quoter
from pipeline_core.services.read_status import StatusReader
from pipeline_core.services.reserve_funds import Treasury
from pipeline_core.services.sell import Checkout
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.claims import Claims
from pipeline_core.store.subsidy import Subsidy
from pipeline_core.store.tasks import Records

settings = Settings.from_environment()
http = Http()
records = Records(settings.tasks_table, settings.ledger_table)
blobs = Blobs(settings.bucket)
guard = Guard.from_parameters(settings.egress_private_hosts, settings.egress_aliases)
subsidy = Subsidy(settings.ledger_table, settings.daily_subsidy_cap)
chain = Chain(http, settings.rpc_url, settings.network)
checkout = Checkout(
    settings,
    Quoter(settings, load_registry(settings.network_id), guard),
    Paywall(
        settings.network, payee_address(settings), bazaar.resource(settings), bazaar.extensions()
    ),
    open_facilitator(settings, http),
    Treasury(wallet_address(settings), chain, records, subsidy),
    Claims(records),
    records,
    blobs,
)
statuses = StatusReader(blobs)
api = Api()
handler = api.handle
gc.freeze()
gc.enable()


@api.post(f"{PREFIX}/invoke")
def invoke() -> Answer:
    event = api.current_event
    return post_invoke(read_body(event), event.headers, checkout, statuses)
