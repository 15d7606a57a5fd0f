"""The text side of a plan: whether each step runs, on which items, and what each call is sent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from pipeline_core.language.lists import ListStep, follow
from pipeline_core.language.plan import Step, ancestors_of
from pipeline_core.language.registry import Registry
from pipeline_core.language.routing.displaced import settle_displaced
from pipeline_core.language.routing.filling import draws_on, fill_inputs
from pipeline_core.language.routing.gates import check_gates
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import EarlierStep, Found, Later, Scope
from pipeline_core.language.steps import CompiledStep, place_of
from pipeline_core.language.templates import Evaluator, Template
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.workflow import Workflow

# The steps that one waits for, directly or not, by index. One that failed or was skipped is absent.
Earlier = Mapping[int, EarlierStep]

# The fields that have no bearing on what a call is sent. Any other counts, a new one included.
_NOT_WORDING = {"id", "position", "agent", "needs", "max_items", "optional"}


@dataclass(frozen=True)
class Script:
    """The same methods run on paper before payment, and for real afterwards.

    On paper some outputs are unknown, and what depends on them is None or `Later`. The methods that
    read outputs raise `StepFailure`.
    """

    steps: list[Step]
    agents: Registry
    start: Scope  # the payload and the ids, before any step has run
    workflow: Workflow
    # In a task each opening and each call has a budget of its own. A quote has one for them all.
    evaluator: Callable[[], Evaluator] = Evaluator
    _compiled: dict[int, CompiledStep] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.workflow.steps]

    @property
    def is_list(self) -> bool:
        return isinstance(self.workflow.steps[0], ListStep)

    def place(self, index: int) -> str:
        return place_of(self.workflow.steps[index], index)

    def wording(self, index: int) -> bytes:
        """Equal for two steps that make the same inputs out of the same outputs."""
        written = self.workflow.steps[index]
        said = {name: value for name, value in written if name not in _NOT_WORDING}
        return rawjson.canonical(rawjson.dump(said | {"route": written.by_name}))

    def compiled(self, index: int) -> CompiledStep:
        if index not in self._compiled:
            self._compiled[index] = CompiledStep.compile(self.workflow.steps[index], self.names)
        return self._compiled[index]

    def seen_as(self, index: int, agent_id: str, output: Json | None) -> EarlierStep:
        step, agent = self.steps[index], self.agents[agent_id]
        if output is None and step.choices[1:]:  # any of its agents may be the one that answers
            agent = agent.model_copy(update={"outputs": None})
        name, fans_out = self.workflow.steps[index].name, step.max_items is not None
        fallbacks = [choice.agent for choice in step.choices[1:] if fans_out]
        return EarlierStep(name, agent_id, agent, output, fans_out=fans_out, fallbacks=fallbacks)

    def runs(self, index: int, earlier: Earlier) -> bool | None:
        step, values = self.compiled(index), self._values(earlier)
        if step.condition and _unknown(step.condition, values):
            return None
        return step.decide(_known(values), self.evaluator())

    def items(self, index: int, earlier: Earlier) -> list[Json] | None:
        step, values = self.compiled(index), self._values(earlier)
        if step.for_each is None or _unknown(step.for_each, values):
            return None
        return step.items(_known(values), self.evaluator(), self.steps[index].slots, "max_items")

    def reads(self, index: int, agent_id: str) -> list[int]:
        """The earlier steps whose outputs `route` needs, for a call to this agent."""
        step, agent, names = self.compiled(index), self.agents[agent_id], self.names
        named, followed = step.roots(step.input.values()), self._followed(index)
        looped = step.for_each.roots if step.for_each else ()

        def is_drawn_on(i: int) -> bool:
            choices = {choice.agent: self.agents[choice.agent] for choice in self.steps[i].choices}
            # A fan-out's output is an array, which has no fields to match, but its items may.
            has_fields = self.steps[i].max_items is None or names[i] in looped
            return draws_on(step.given, agent, choices, by_name=step.written.by_name and has_fields)

        ancestors = ancestors_of(self.steps, index)
        return [i for i in ancestors if names[i] in named or (i != followed and is_drawn_on(i))]

    def reads_payload(self, index: int, agent_id: str) -> bool:
        step = self.compiled(index)
        if step.written.by_name or "payload" in step.roots(step.input.values()):
            return True
        # A value that a mapping overrides, or a default would, is compared with the payload's.
        inputs = self.agents[agent_id].inputs
        return any(inputs[name].sources for name in inputs.keys() - step.input.keys())

    def route(self, index: int, item: Json | None, agent_id: str, earlier: Earlier) -> Route:
        """`item` is one of `items`. It is None without for_each, or if they are unknown."""
        step, agent, evaluator = self.compiled(index), self.agents[agent_id], self.evaluator()
        values, scope = self._values(earlier) | {"item": item}, self._scope(index, earlier, item)
        check_gates(agent_id, agent, scope, step.roots(step.all))

        given: dict[str, Found | None] = {}
        for name, template in step.input.items():
            needed = name not in agent.inputs or agent.inputs[name].required
            value: Json | Later | None = Later()
            if not _unknown(template, values):
                value = step.field(name, _known(values), evaluator, needed)
            origin = rawjson.text_of(template.source) if template.whole else None
            given[name] = Found(value, one_line(origin or "input", 120)) if value else None
        given |= {name: follow(name, pointer, scope) for name, pointer in step.pointers.items()}
        written = step.written
        route = fill_inputs(given if written.input else None, agent, scope, by_name=written.by_name)
        settle_displaced(route, self.place(index), scope, routed=written.route)
        return route

    def _values(self, earlier: Earlier) -> dict[str, Json | None]:
        return {"payload": self.start.payload} | {s.name: s.output for s in earlier.values()}

    def _scope(self, index: int, earlier: Earlier, item: Json | None) -> Scope:
        """What routing reads. A field that Shield replaces stays hidden even if Shield failed.

        A call whose item is an earlier call's output follows on from that call alone.
        """
        scope, for_each = replace(self.start, in_list=self.is_list), self.compiled(index).for_each
        for ancestor in ancestors_of(self.steps, index):
            for choice in self.steps[ancestor].choices:
                scope = scope.withholding(self.agents[choice.agent].replaces.keys())
            step = earlier.get(ancestor)
            if item and ancestor == self._followed(index):
                step = self.seen_as(ancestor, self.steps[ancestor].choices[0].agent, item)
                step = replace(step, fans_out=False)
            elif item and step and for_each and step.name in for_each.roots:
                step = replace(step, output=item, fans_out=False) if _has(step, item) else step
            scope = scope.after(step) if step else scope
        return scope

    def _followed(self, index: int) -> int | None:
        """The fan-out whose outputs are sure to be this step's items."""
        for_each = self.compiled(index).for_each
        fan_outs = {step.id: i for i, step in enumerate(self.steps) if step.max_items is not None}
        return fan_outs.get((for_each and for_each.picks_from) or "")


def _has(step: EarlierStep, item: Json) -> bool:
    if not (step.fans_out and step.output) or item.kind == "null":
        return False
    return rawjson.canonical(item) in step.output.canonical_items


def _unknown(template: Template, values: dict[str, Json | None]) -> bool:
    return any(root in values and values[root] is None for root in template.roots)


def _known(values: dict[str, Json | None]) -> dict[str, Json]:
    return {root: value for root, value in values.items() if value is not None}
