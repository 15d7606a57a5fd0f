"""Reading a running task's script against the outputs that it has stored."""

from dataclasses import dataclass
from functools import cached_property

from pipeline_core.domain.account import Account
from pipeline_core.domain.advance import Opening, Run
from pipeline_core.domain.call import Call
from pipeline_core.domain.task import Task
from pipeline_core.planning import messages
from pipeline_core.planning.lists import ListScript
from pipeline_core.planning.messages import Message
from pipeline_core.planning.registry import Agent, Registry, read_entries, withdrawn_entry
from pipeline_core.planning.routing import Route
from pipeline_core.planning.scope import EarlierStep, Scope
from pipeline_core.planning.script import Earlier, Script
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.request import parse_steps
from pipeline_core.store.contents import Contents, Library


@dataclass(frozen=True)
class Director:
    contents: Contents
    offered: Registry
    own_agent_id: str

    def __call__(self, account: Account, index: int) -> Opening:
        """The task's `Opener`."""
        return Run()

    def route(self, account: Account, call: Call) -> tuple[Agent, Route]:
        agent = self._script.agents[call.agent]
        if not agent.enabled:
            raise StepFailure("agent_withdrawn", f"The operator has withdrawn {call.agent}")
        earlier = self._earlier(account, self.contents.task.plan.ancestors(call.step))
        return agent, self._script.route(call.step, call.item, call.agent, earlier)

    def encode(self, agent: Agent, route: Route) -> Message:
        return messages.encode(agent, route.known, self._script.start)

    @cached_property
    def _script(self) -> Script:
        plan, json = self.contents.task.plan, self.contents.json
        if plan.entries:
            agents = read_entries(json(plan.entries))
        else:  # format 1 did not keep them
            names = (step.choices[0].agent for step in plan.steps)
            agents = {name: self.offered.get(name) or withdrawn_entry(name) for name in names}
        start = Scope(json(plan.payload), plan.session_id, self.own_agent_id)
        return ListScript(plan.steps, agents, start, parse_steps(json(plan.wiring)))

    def _earlier(self, account: Account, steps: list[int]) -> Earlier:
        earlier = {}
        for index, output in self.contents.outputs(account, steps).items():
            agent_id = account.agent_of(index)
            earlier[index] = EarlierStep(agent_id, self._script.agents[agent_id], output)
        return earlier


@dataclass(frozen=True)
class Directors:
    library: Library
    offered: Registry
    own_agent_id: str

    def open(self, task: Task) -> Director:
        return Director(self.library.open(task), self.offered, self.own_agent_id)
