"""Starts the market's servers, and stops them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from . import usdc
from .chain import Chain
from .facilitator import facilitator_app
from .inbox import Inbox
from .node import node_app
from .paywall import payee_of
from .samples import SAMPLES, samples_app
from .server import serve
from .stand_ins import STAND_INS
from .wallet import wallet_app
from .web import web_app

AGENT_IDS = (*sorted(kind.id for kind in STAND_INS), *(kind.id for kind in SAMPLES))


@dataclass(frozen=True)
class Market:
    rpc_url: str
    facilitator_url: str
    agents: dict[str, str]  # agent id -> invoke URL
    payees: dict[str, str]  # agent id -> the address that it is paid at
    web_url: str
    wallet_url: str
    inbox: Inbox
    _chain: Chain = field(repr=False)

    def fund(self, address: str, base_units: int) -> None:
        usdc.mint(self._chain, address, base_units)

    def balance(self, address: str) -> int:
        return usdc.balance_of(self._chain, address)


@contextmanager
def open_market(
    delays: Mapping[str, float] | None = None, facilitator_port: int = 0, smallest_transfer: int = 0
) -> Iterator[Market]:
    """Run a fresh market in this process.

    `delays` is each agent's seconds of work per call, and under "settlement" the facilitator's.
    The facilitator refuses less than `smallest_transfer`, as Coinbase's does less than 1000.
    """
    # The SDK logs every refused payment, and here refusals are routine.
    logging.getLogger("x402").setLevel(logging.CRITICAL)
    chain, inbox = Chain({usdc.USDC: usdc.runtime_code()}), Inbox()
    delays = delays or {}
    with ExitStack() as servers:
        facilitator = facilitator_app(chain, delays.get("settlement", 0), smallest_transfer)
        facilitator_url = servers.enter_context(serve(facilitator, facilitator_port))
        agents = [kind(facilitator_url, delays.get(kind.id, 0)) for kind in STAND_INS]
        samples = [kind(delays.get(kind.id, 0)) for kind in SAMPLES]
        urls = {a.id: servers.enter_context(serve(a.app)) + a.path for a in agents}
        samples_url = servers.enter_context(serve(samples_app(samples, facilitator_url)))
        yield Market(
            rpc_url=servers.enter_context(serve(node_app(chain))),
            facilitator_url=facilitator_url,
            agents=urls | {sample.id: samples_url + sample.path for sample in samples},
            payees={agent_id: payee_of(agent_id) for agent_id in AGENT_IDS},
            web_url=servers.enter_context(serve(web_app(inbox))),
            wallet_url=servers.enter_context(serve(wallet_app(chain))),
            inbox=inbox,
            _chain=chain,
        )
