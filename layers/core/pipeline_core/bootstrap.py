"""The one place where the services are given their clock, store, chain and sellers.

Each part imports its own modules when it is first asked for, so a function loads only what it
uses. Status, for one, starts without the HTTP and signing libraries. A test assigns a fake to any
part before it asks for a service.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

from pipeline_core.infra import aws
from pipeline_core.infra.clock import Clock
from pipeline_core.infra.settings import Settings
from pipeline_core.runtime.capacity import Capacity
from pipeline_core.runtime.dead_letters import DeadLetters
from pipeline_core.runtime.events import Events
from pipeline_core.runtime.executions import Executions
from pipeline_core.services.cancel import Cancel
from pipeline_core.services.finish import Finish
from pipeline_core.services.read_status import StatusReader
from pipeline_core.store.agenda import Agenda
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.commitments import Commitments
from pipeline_core.store.contents import Library
from pipeline_core.store.items import Items
from pipeline_core.store.results import Results
from pipeline_core.store.subsidy import Subsidy
from pipeline_core.store.tasks import Tasks

if TYPE_CHECKING:
    from pipeline_core.api.invoke import PostInvoke
    from pipeline_core.api.mcp_calls import ToolCalls
    from pipeline_core.infra.egress import Egress
    from pipeline_core.infra.guard import Guard
    from pipeline_core.infra.http import Http
    from pipeline_core.payments.chain import Chain
    from pipeline_core.payments.facilitator import Facilitator
    from pipeline_core.planning.registry import Registry
    from pipeline_core.protocol.signing import Signer
    from pipeline_core.services.check_wallet import CheckWallet
    from pipeline_core.services.close_account import CloseAccount
    from pipeline_core.services.confirm_charge import ConfirmCharge
    from pipeline_core.services.direct import Directors
    from pipeline_core.services.quote import Quoter
    from pipeline_core.services.run_call import RunCall
    from pipeline_core.services.search_agents import SearchAgents
    from pipeline_core.services.send_webhook import SendWebhook
    from pipeline_core.services.sweep import Sweep
    from pipeline_core.store.publications import Publications


class Parts:
    """`patience` is how many seconds one operation on a throttled or contended table may take."""

    def __init__(
        self, settings: Settings | None = None, clock: Clock | None = None, *, patience: float = 5
    ) -> None:
        self.settings = settings = settings or Settings.from_environment()
        self.clock = clock or Clock()
        self.items = Items(self.clock, patience)
        self.tasks = Tasks(self.items, settings.tasks_table, settings.ledger_table, settings.shards)
        self.commitments = Commitments(self.items, settings.ledger_table, settings.shards)
        self.results = Results(self.items, settings.tasks_table)
        self.agenda = Agenda(self.items, settings.tasks_table)
        share = settings.daily_subsidy_cap // settings.shards
        self.subsidy = Subsidy(self.items, settings.ledger_table, share)
        self.blobs = Blobs(settings.bucket)
        self.library = Library(self.results, self.blobs)
        self.executions = Executions(settings.state_machine_arn)
        self.events = Events(settings.event_bus)
        self.dead_letters = DeadLetters(settings.dead_letter_queue_url)
        self.capacity = Capacity()

    # The outside world

    @cached_property
    def http(self) -> Http:
        from pipeline_core.infra.http import Http

        return Http()

    @cached_property
    def guard(self) -> Guard:
        from pipeline_core.infra.guard import Guard

        settings = self.settings
        return Guard.from_parameters(settings.egress_private_hosts, settings.egress_aliases)

    @cached_property
    def egress(self) -> Egress:
        from pipeline_core.infra.egress import Egress

        return Egress(self.guard)

    @cached_property
    def chain(self) -> Chain:
        from pipeline_core.payments.chain import Chain

        return Chain(self.http, self.settings.rpc_url, self.settings.network, self.clock)

    @cached_property
    def facilitator(self) -> Facilitator:
        from pipeline_core.payments.facilitator import open_facilitator

        return open_facilitator(self.settings, self.http, self.clock)

    @cached_property
    def wallet(self) -> Signer:
        from pipeline_core.payments.wallet import open_wallet

        return open_wallet(self.settings)

    @cached_property
    def wallet_address(self) -> str:
        from pipeline_core.payments.address import wallet_address

        return wallet_address(self.settings)

    @cached_property
    def registry(self) -> Registry:
        from pipeline_core.planning import registry

        patch = registry.with_forge_mode(registry.operator_file(), self.settings.forge_mode)
        return registry.offered(registry.build_registry(patch), self.settings.network_id)

    # The services

    @cached_property
    def quoter(self) -> Quoter:
        from pipeline_core.services.find_agents import FindAgents
        from pipeline_core.services.quote import Quoter
        from pipeline_core.services.resume import Resume
        from pipeline_core.services.vet_sellers import VetSellers
        from pipeline_core.store.published import Published

        published = Published(self.items, self.settings.catalog_table)
        find_agents = FindAgents(self.registry, published, self.settings.network_id)
        resume = Resume(self.tasks, self.directors, self.clock)
        vet = VetSellers(self.settings, self.guard, lambda: self.wallet_address)
        return Quoter(self.settings, find_agents, self.guard, resume, vet, self.publications)

    @cached_property
    def publications(self) -> Publications:
        from pipeline_core.store.publications import Publications

        return Publications(self.items, self.settings.ledger_table)

    @cached_property
    def search_agents(self) -> SearchAgents:
        from pipeline_core.services.search_agents import SearchAgents
        from pipeline_core.store.search_file import SearchFile

        return SearchAgents(SearchFile(self.settings.catalog_bucket), self.registry)

    @cached_property
    def directors(self) -> Directors:
        from pipeline_core.services.direct import Directors

        return Directors(self.library, self.registry, self.settings.agent_id)

    @cached_property
    def statuses(self) -> StatusReader:
        return StatusReader(self.tasks, self.library, self.capacity, self.clock)

    @cached_property
    def cancel(self) -> Cancel:
        return Cancel(self.tasks, self.executions, self.clock)

    @cached_property
    def post_invoke(self) -> PostInvoke:
        from pipeline_core.api import bazaar
        from pipeline_core.api.invoke import PostInvoke
        from pipeline_core.payments.paywall import Paywall
        from pipeline_core.protocol.addresses import checksummed
        from pipeline_core.services.draw_up import DrawUp
        from pipeline_core.services.recognise_retry import RecogniseRetry
        from pipeline_core.services.reserve_funds import Funds
        from pipeline_core.services.sell import Sell
        from pipeline_core.store.claims import Claims

        settings = self.settings
        payee = checksummed(settings.pay_to or self.wallet_address)
        paywall = Paywall(settings.network, payee, bazaar.resource(settings), bazaar.extensions())
        sell = Sell(
            self.quoter,
            DrawUp(settings, self.library, self.clock),
            RecogniseRetry(paywall, self.facilitator, self.chain, self.clock),
            self.facilitator,
            Funds(self.wallet_address, self.chain, self.tasks, self.commitments, self.subsidy),
            Claims(self.tasks),
            self.tasks,
            self.directors,
            self.executions,
            self.clock,
        )
        return PostInvoke(sell, paywall, self.statuses, settings, self.clock)

    @cached_property
    def tool_calls(self) -> ToolCalls:
        from pipeline_core.api.mcp_calls import ToolCalls

        return ToolCalls(self.post_invoke, self.search_agents, self.cancel)

    @cached_property
    def confirm_charge(self) -> ConfirmCharge:
        from pipeline_core.services.confirm_charge import ConfirmCharge

        return ConfirmCharge(self.tasks, self.chain, self.directors, self.executions, self.clock)

    @cached_property
    def run_call(self) -> RunCall:
        from pipeline_core.sellers.buying import Buyer
        from pipeline_core.sellers.courier import Courier
        from pipeline_core.sellers.forge import Forge
        from pipeline_core.services.make_call import MakeCall
        from pipeline_core.services.poll_job import PollJob
        from pipeline_core.services.run_call import RunCall

        settings, clock, courier = self.settings, self.clock, Courier(self.http, self.egress)
        buyer = Buyer(courier, self.wallet, settings.pay_to, settings.network, clock)
        pinata = settings.pinata_secret_arn
        forge = Forge(self.egress, partial(aws.secret, pinata) if pinata else None, clock)
        return RunCall(
            self.tasks,
            self.library,
            self.directors,
            MakeCall(self.tasks, buyer, forge, self.chain, clock, settings.authorization_seconds),
            PollJob(courier, clock),
            self.executions,
            clock,
        )

    @cached_property
    def finish(self) -> Finish:
        return Finish(self.tasks, self.results, self.agenda, self.events, self.clock)

    @cached_property
    def send_webhook(self) -> SendWebhook:
        from pipeline_core.services.send_webhook import SendWebhook

        secret = partial(aws.secret, self.settings.webhook_secret_arn)
        return SendWebhook(
            self.tasks,
            self.library,
            self.agenda,
            self.dead_letters,
            self.egress,
            secret,
            self.clock,
        )

    @cached_property
    def close_account(self) -> CloseAccount:
        from pipeline_core.services.close_account import CloseAccount

        return CloseAccount(
            self.tasks, self.subsidy, self.chain, self.facilitator, self.wallet, self.clock
        )

    @cached_property
    def check_wallet(self) -> CheckWallet:
        from pipeline_core.payments.wallet import open_wallet
        from pipeline_core.services.check_wallet import CheckWallet

        return CheckWallet(partial(open_wallet, self.settings), self.http, self.clock)

    @cached_property
    def sweep(self) -> Sweep:
        from pipeline_core.services.sweep import Sweep

        return Sweep(
            self.tasks,
            self.commitments,
            self.agenda,
            self.blobs,
            self.executions,
            self.events,
            self.dead_letters,
            self.finish,
            lambda: self.chain.balance(self.wallet_address),
            self.clock,
        )
