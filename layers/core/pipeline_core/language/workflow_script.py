"""What a workflow's steps do with the outputs that they wait for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pipeline_core.language.items import named_array, picks_from
from pipeline_core.language.plan import Step, ancestors_of
from pipeline_core.language.routing.gates import check_gates
from pipeline_core.language.routing.routes import (
    Route,
    check_declares_inputs,
    draws_on,
    fill_inputs,
    line_for,
    settle_displaced,
)
from pipeline_core.language.routing.scope import EarlierStep, Found, Later, Scope
from pipeline_core.language.script import Earlier, Script
from pipeline_core.language.step_templates import StepTemplates, roots_of
from pipeline_core.language.templates import Evaluator, Template
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.workflow import Workflow, WorkflowStep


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
        return rawjson.canonical(
            rawjson.dump([step.input, step.condition, step.for_each, _by_name(step)])
        )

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
        looped = for_each.roots if (for_each := self.templates(index).for_each) else ()

        def is_drawn_on(step: Step) -> bool:
            choices = {choice.agent: self.agents[choice.agent] for choice in step.choices}
            # A fan-out's output is an array, which has no fields to match, but its items may.
            has_fields = step.max_items is None or step.id in looped
            return draws_on(given, agent, choices, by_name=_by_name(written) and has_fields)

        return [
            i
            for i in ancestors_of(self.steps, index)
            if self.steps[i].id in named or (i != followed and is_drawn_on(self.steps[i]))
        ]

    def reads_payload(self, index: int, agent_id: str) -> bool:
        written, named = (
            self.workflow.steps[index],
            roots_of([*self.templates(index).input.values()]),
        )
        if written.input is None or written.route or "payload" in named:
            return True
        # A value that a mapping overrides, or a default would, is compared with the payload's.
        inputs = self.agents[agent_id].inputs
        return any(inputs[name].sources for name in inputs.keys() - written.input.fields.keys())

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
        written = self.workflow.steps[index]
        route = fill_inputs(
            given if written.input else None, agent, scope, by_name=_by_name(written)
        )
        settle_displaced(
            route,
            self.place(index),
            lambda name, pointer: f"add {line_for(name, pointer)} to its input",
            scope,
            may_displace=lambda _: written.route,
        )
        return route

    def check_inputs(self, index: int, agent_id: str) -> None:
        """Raises `StepFailure` if no payload and no outputs could give this agent its inputs."""
        agent, written = self.agents[agent_id], self.workflow.steps[index]
        if written.input is None:
            check_declares_inputs(agent)
        elif not written.route:
            earlier = [
                self.seen_as(i, choice.agent, None)
                for i in ancestors_of(self.steps, index)
                for choice in self.steps[i].choices
            ]
            scope = replace(self.start, payload=Json(b"{}"), earlier=earlier)
            given = dict.fromkeys(written.input.fields, Found(Later(), "input"))
            fill_inputs(given, agent, scope, by_name=False)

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


def _by_name(step: WorkflowStep) -> bool:
    return step.route or step.input is None


def _has(step: EarlierStep, item: Json) -> bool:
    if not (step.fans_out and step.output) or item.kind == "null":
        return False
    return rawjson.canonical(item) in step.output.canonical_items


def _unknown(template: Template, values: dict[str, Json | None]) -> bool:
    return any(root in values and values[root] is None for root in template.roots)


def _known(values: dict[str, Json | None]) -> dict[str, Json]:
    return {root: value for root, value in values.items() if value is not None}
