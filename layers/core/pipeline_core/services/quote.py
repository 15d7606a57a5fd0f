"""Everything that can be refused without touching money. Invoke and the dry run share it."""

import uuid
from dataclasses import dataclass

from pipeline_core.domain.plan import Choice, in_a_line
from pipeline_core.infra.guard import Forbidden, Guard
from pipeline_core.infra.settings import Settings
from pipeline_core.planning import pricing
from pipeline_core.planning.lists import ListScript, PlannedStep, look_up, plan
from pipeline_core.planning.registry import Registry
from pipeline_core.planning.scope import Later, Scope
from pipeline_core.planning.script import Script
from pipeline_core.protocol import answers, rawjson
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.request import InvokeRequest


@dataclass(frozen=True)
class Quote:
    request: InvokeRequest
    script: Script
    steps: list[PlannedStep]
    cost: int
    price: int

    @property
    def warnings(self) -> list[str]:
        doubts = [text for step in self.steps for text in step.route.doubts]
        return list(dict.fromkeys(self.lasting_warnings + doubts))

    @property
    def lasting_warnings(self) -> list[str]:
        """Those that stay true however the task turns out, and so are kept with it."""
        return list(dict.fromkeys(text for step in self.steps for text in step.route.warnings))

    def describe(self, settings: Settings) -> answers.Quote:
        steps = [
            answers.QuotedStep.model_construct(
                agent=step.agent_id,
                cost=step.agent.max_price,
                inputs=step.route.origins,
                passes_through=step.route.passes_through,
            )
            for step in self.steps
        ]
        return answers.Quote.model_construct(
            price=self.price,
            cost=self.cost,
            network=settings.network.id,
            asset=settings.network.usdc,
            steps=steps,
            warnings=self.warnings,
        )


@dataclass(frozen=True)
class Quoter:
    settings: Settings
    registry: Registry
    guard: Guard

    def quote(self, request: InvokeRequest) -> Quote:
        pricing.check_length(len(request.pipeline), self.settings)
        if request.callback_url is not None:
            self._check_url(request.callback_url, "invalid_callback_url", "callback_url")
        # Never the task id: that guards the status, and this goes to every agent.
        session_id = request.session_id or str(uuid.uuid4())
        agents = look_up(request, self.registry)
        cost = sum(agent.max_price for agent in agents)
        price = pricing.price_for(cost, self.settings)
        steps = plan(request, agents, session_id, self.settings.agent_id)
        for index, step in enumerate(steps):
            for name, source in step.route.downloads.items():
                if url := source.original if isinstance(source, Later) else source:
                    subject = (
                        f'pipeline[{index}] ({step.agent_id}) would fetch "{name}", but its URL'
                    )
                    self._check_url(rawjson.text_of(url) or "", "invalid_fetch_url", subject)
        choices = [Choice(agent=step.agent_id, ceiling=step.agent.max_price) for step in steps]
        script = ListScript(
            in_a_line(choices),
            {step.agent_id: step.agent for step in steps},
            Scope(request.payload, session_id, self.settings.agent_id),
            request.pipeline,
        )
        return Quote(request, script, steps, cost, price)

    def _check_url(self, url: str, code: str, subject: str) -> None:
        try:
            self.guard.check_url(url.strip())
        except Forbidden as forbidden:
            raise bad_request(code, f"{subject} {forbidden}.") from None
