"""What must hold, before payment, of each seller that the operator did not add by hand."""

from collections.abc import Callable

import httpx

from pipeline_core.infra.guard import Forbidden, Guard, host_of
from pipeline_core.infra.part import part
from pipeline_core.infra.settings import Settings
from pipeline_core.language.entries import Agent
from pipeline_core.language.script import Script
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.networks import same_address


@part
class VetSellers:
    settings: Settings
    guard: Guard
    wallet_address: Callable[[], str]

    def __call__(self, script: Script, *, by_operator: bool) -> None:
        for index, step in enumerate(script.steps):
            for agent in (script.agents[choice.agent] for choice in step.choices):
                if agent.named and not (self.settings.open_sellers or by_operator):
                    problem = "names a seller by its URL, and this deployment has OpenSellers off"
                    remedy = "Use an agent from its catalog"
                    raise bad_request(
                        "sellers_closed", f"{script.place(index)} {problem}. {remedy}."
                    )
                if not agent.trusted and (fault := self._fault(agent)):
                    raise bad_request(
                        "invalid_seller", f"{script.place(index)}: the seller's {fault}."
                    )

    def _fault(self, agent: Agent) -> str | None:
        try:
            url = self.guard.check_url(agent.url)
        except Forbidden as forbidden:
            return f"url {forbidden}"
        own = httpx.URL(f"{self.settings.public_url}/")
        if (host_of(url), url.port) == (host_of(own), own.port) and url.path.startswith(own.path):
            return "url is this deployment's own. Add its steps to your workflow instead"
        if agent.pay_to:
            ours = (self.settings.pay_to, self.wallet_address())
            if any(same_address(agent.pay_to, address) for address in ours):
                return "pay_to is Pipeline's own wallet"
        return None
