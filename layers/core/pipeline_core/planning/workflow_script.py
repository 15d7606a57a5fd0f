"""What a workflow's steps do with the outputs that they wait for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice

from pipeline_core.domain.plan import Step, ancestors_of
from pipeline_core.planning.gates import check_gates
from pipeline_core.planning.items import named_array, picks_from
from pipeline_core.planning.routing import Route, draws_on, fill_inputs, warn_of_displaced
from pipeline_core.planning.scope import EarlierStep, Found, Later, Scope
from pipeline_core.planning.script import Earlier, Script
from pipeline_core.planning.step_templates import StepTemplates, roots_of
from pipeline_core.planning.templates import Evaluator, Template
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import one_line, quoted
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.workflow import Workflow


@dataclass(frozen=True)
class WorkflowScript(Script):
    workflow: Workflow
    # In a task each opening and each call has a budget of its own. A quote has one for them all.
    evaluator: Callable[[], Evaluator] = Evaluator
    compiled: dict[int, StepTemplates] = field(default_factory=dict)

    def place(self, index: int) -> str:
        return place_of(self.workflow, index)

    def wording(self, index: int) -> bytes:
        step = self.workflow.steps[index]
        return rawjson.canonical(rawjson.dump([step.input, step.condition, step.for_each]))

    def templates(self, index: int) -> StepTemplates:
        if index not in self.compiled:
            names = [step.id for step in self.steps]
            self.compiled[index] = StepTemplates.compile(self.workflow.steps[index], names)
        return self.compiled[index]

    def seen_as(self, index: int, agent_id: str, output: Json | None) -> EarlierStep:
        step, agent = self.steps[index], self.agents[agent_id]
        if output is None and step.choices[1:]:  # any of its agents may be the one that answers
            agent = agent.model_copy(update={"outputs": None})
        fans_out = step.max_items is not None
        return EarlierStep(agent_id, agent, output, name=step.id, fans_out=fans_out)

    def runs(self, index: int, earlier: Earlier) -> bool | None:
        templates, values = self.templates(index), self._values(earlier)
        if templates.condition and _unknown(templates.condition, values):
            return None
        return templates.decide(_known(values), self.evaluator())

    def items(self, index: int, earlier: Earlier) -> list[Json] | None:
        templates, values = self.templates(index), self._values(earlier)
        if templates.for_each is None or _unknown(templates.for_each, values):
            return None
        most = self.steps[index].slots
        # The array may be larger than an evaluator will write, so one that is only named is sliced.
        if path := named_array(templates.for_each):
            array = rawjson.find(values.get(path[0]), path[1:])
            if array and array.kind == "array" and array.item(str(most)) is None:
                return list(rawjson.children(array))
        return templates.items(_known(values), self.evaluator(), most, "max_items")

    def reads(self, index: int, agent_id: str) -> list[int]:
        agent, written = self.agents[agent_id], self.workflow.steps[index]
        named, followed = roots_of([*self.templates(index).input.values()]), self._followed(index)
        given = written.input.fields if written.input else None

        def is_drawn_on(step: Step) -> bool:
            choices = {choice.agent: self.agents[choice.agent] for choice in step.choices}
            return draws_on(given, agent, choices, has_fields=step.max_items is None)

        return [
            i
            for i in ancestors_of(self.steps, index)
            if self.steps[i].id in named or (i != followed and is_drawn_on(self.steps[i]))
        ]

    def route(self, index: int, item: Json | None, agent_id: str, earlier: Earlier) -> Route:
        agent, templates, evaluator = self.agents[agent_id], self.templates(index), self.evaluator()
        values = self._values(earlier) | {"item": item}
        scope, named = self._scope(index, earlier, item), roots_of(templates.all)
        check_gates(
            agent_id, agent, scope, {i for i, s in enumerate(scope.earlier) if s.name in named}
        )

        given: dict[str, Found | None] = {}
        for name, template in templates.input.items():
            needed = name not in agent.inputs or agent.inputs[name].required
            value: Json | Later | None = Later()
            if not _unknown(template, values):
                value = templates.field(name, _known(values), evaluator, needed)
            origin = rawjson.text_of(template.source) if template.whole else None
            given[name] = Found(value, one_line(origin or "input", 120)) if value else None
        route = fill_inputs(given if self.workflow.steps[index].input else None, agent, scope)
        for name in islice(route.displaced, 1):
            remedy = f"set {quoted(name)} in its input"
            warn_of_displaced(route, self.place(index), remedy, scope)
        return route

    def _values(self, earlier: Earlier) -> dict[str, Json | None]:
        return {"payload": self.start.payload} | {s.name: s.output for s in earlier.values()}

    def _scope(self, index: int, earlier: Earlier, item: Json | None) -> Scope:
        """What routing reads. A field that Shield replaces stays hidden even if Shield failed.

        A call whose item is an earlier call's output follows on from that call alone.
        """
        scope, for_each = self.start, self.templates(index).for_each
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
        for_each = self.templates(index).for_each
        root = for_each and picks_from(for_each)
        fan_outs = {step.id: i for i, step in enumerate(self.steps) if step.max_items is not None}
        return fan_outs.get(root or "")


def place_of(workflow: Workflow, index: int) -> str:
    return f"workflow.steps[{index}] ({one_line(workflow.steps[index].name)})"


def _has(step: EarlierStep, item: Json) -> bool:
    if not (step.fans_out and step.output) or item.kind == "null":
        return False
    return rawjson.canonical(item) in step.output.canonical_items


def _unknown(template: Template, values: dict[str, Json | None]) -> bool:
    return any(root in values and values[root] is None for root in template.roots)


def _known(values: dict[str, Json | None]) -> dict[str, Json]:
    return {root: value for root, value in values.items() if value is not None}
