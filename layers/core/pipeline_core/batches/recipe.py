"""What a batch does with any one row. The quote and the run ask the same questions here."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline_core.language.checks import check_script
from pipeline_core.language.compiler import compile_script
from pipeline_core.language.plan import possible_agents
from pipeline_core.language.routing.scope import Scope
from pipeline_core.language.script import Script
from pipeline_core.language.templates import Evaluator
from pipeline_core.money.hold import Fees
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import Rejection, bad_request
from pipeline_core.protocol.networks import usdc
from pipeline_core.protocol.rawjson import Json
from pipeline_core.runs.model.run import Edition
from pipeline_core.runs.status import privacy


@dataclass(frozen=True)
class Recipe:
    script: Script  # with the payload that every row is laid over
    inputs: Json | None  # a published workflow's schema
    edition: Edition | None
    fees: Fees
    most_cost: int  # of one row's agents

    @cached_property
    def counts_by_row(self) -> bool:
        """Whether a row's own arrays decide how many calls it makes."""
        return any(step.for_each and not step.max_items for step in self.script.workflow.steps)

    def script_for(self, fields: Json) -> Script:
        """Raises `Rejection` if the row is sure to fail."""
        start, evaluator = self._start_for(fields), Evaluator()
        if self.inputs:
            from pipeline_core.language.schemas import check_payload

            check_payload(start.payload, self.inputs)
        with privacy.guarding(self.edition):
            script = replace(self.script, start=start, evaluator=lambda: evaluator)
            if self.counts_by_row:
                script = compile_script(script.workflow, script.agents, start)
            check_script(script)
        if (cost := agents_cost(script)) > self.most_cost:
            figures = f"{usdc(cost)} USDC, and the limit is {usdc(self.most_cost)}"
            raise bad_request("cost_cap_exceeded", f"This row would pay its agents {figures}.")
        return script

    def counted_for(self, fields: Json) -> Script | None:
        """Enough to price a row by, without the checks. None if its items can't be counted."""
        with suppress(Rejection):
            return compile_script(self.script.workflow, self.script.agents, self._start_for(fields))
        return None

    def worst_case(self, script: Script) -> int:
        markup = self.edition.markup if self.edition else 0
        fees = self.fees.most(possible_agents(script.steps))
        return agents_cost(script) + fees + markup

    def _start_for(self, fields: Json) -> Scope:
        start = self.script.start
        return replace(start, payload=rawjson.dump(rawjson.merge([start.payload, fields])))


def agents_cost(script: Script) -> int:
    return sum(step.ceiling for step in script.steps)
