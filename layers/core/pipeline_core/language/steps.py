"""One step's fields: compiling them, and what each of them must give."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from pipeline_core.language.accepting import EMPTY
from pipeline_core.language.expressions import Values, compile_at, fill_at, located
from pipeline_core.language.lists import ListStep, as_path, check_pointers
from pipeline_core.language.templates import (
    Evaluator,
    NullValue,
    Template,
)
from pipeline_core.language.templates.references import Path
from pipeline_core.language.templates.values import with_article
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import NOT_ACCEPTED, StepFailure, one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.workflow import Seller, WorkflowChoice, WorkflowStep

_MOST_COUNTED = 10_000


@dataclass(frozen=True)
class Field:
    """A template, and how a message names its place."""

    place: str
    template: Template
    droppable: bool = True  # whether a null in it may leave out an optional input

    def fill(self, values: Values, evaluator: Evaluator) -> Json:
        return fill_at(self.place, self.template, values, evaluator)

    def as_input(self, values: Values, evaluator: Evaluator, needed: bool) -> Json | None:
        """None if it is one template that gives null, and the agent can do without it."""
        with located(self.place):
            try:
                return evaluator.fill(self.template, values, refuse_null=True)
            except NullValue:
                if needed or not self.droppable:
                    raise
        return None


@dataclass(frozen=True)
class CompiledChoice:
    """One of a step's agents, with its own fields or else the step's."""

    agent: str | Seller
    input: Mapping[str, Field] | None = None
    output: Field | None = None
    accept: Field | None = None

    @property
    def sending(self) -> list[Template]:
        return [field.template for field in (self.input or {}).values()]

    @property
    def judging(self) -> list[Template]:
        return [field.template for field in (self.output, self.accept) if field]

    def judge(self, answer: Json, values: Values, evaluator: Evaluator) -> Json:
        """The output. An `accept` that doesn't read it goes first, and so can guard `output`."""
        values, accept = {**values, "result": answer}, self.accept
        reads_output = accept and any(path[0] == "output" for path in accept.template.bound)
        if not reads_output:
            self._check(values, evaluator)
        output = self.output.fill(values, evaluator) if self.output else answer
        if reads_output:
            self._check({**values, "output": output}, evaluator)
        return output

    def _check(self, values: Values, evaluator: Evaluator) -> None:
        if self.accept and (verdict := self.accept.fill(values, evaluator)) in EMPTY:
            why = f"{self.accept.place} gives {verdict.decode()}"
            raise StepFailure(NOT_ACCEPTED, f"The answer was rejected, because {why}")


@dataclass(frozen=True)
class CompiledStep:
    written: WorkflowStep
    choices: Sequence[CompiledChoice]
    pointers: Mapping[str, str]  # a list's
    condition: Template | None = None
    for_each: Template | None = None

    @classmethod
    def compile(cls, step: WorkflowStep, names: Sequence[str], *, dated: bool = False) -> Self:
        """`names` is every step's name, in order. Raises `StepFailure`."""
        roots = ["payload", *names[: names.index(step.name)]]
        if isinstance(step, ListStep):
            check_pointers(step, roots)
            fields = step.input.fields if step.input else {}
            literals = {n: Field(_place(n), Template.literal(fields[n])) for n in fields}
            only = CompiledChoice(step.choices[0].agent, literals if step.input else None)
            return cls(step, [only], step.pointers)
        compiler = _Compiler([*roots, "item"] if step.for_each else roots, names, dated)
        condition = compiler.whole("if", step.condition, "boolean") if step.condition else None
        outer = replace(compiler, roots=roots)
        for_each = outer.whole("for_each", step.for_each, "array") if step.for_each else None
        shared = compiler.choice(step, "", CompiledChoice(""))
        choices = [
            compiler.choice(choice, f"agent[{number}].", replace(shared, agent=choice.agent))
            for number, choice in enumerate(step.choices)
        ]
        return cls(step, choices, {}, condition, for_each)

    @property
    def opening(self) -> list[Template]:
        return [*filter(None, [self.condition, self.for_each])]

    @property
    def sifting(self) -> list[Template]:
        """Its `if`, when that is asked of each item."""
        return [self.condition] if self.condition and "item" in self.condition.roots else []

    @property
    def sending(self) -> list[Template]:
        return [template for choice in self.choices for template in choice.sending]

    @property
    def all(self) -> list[Template]:
        """One that several choices share is listed once."""
        own = (template for c in self.choices for template in (*c.sending, *c.judging))
        return [*self.opening, *{id(template): template for template in own}.values()]

    def given(self, choice: int) -> list[str] | None:
        """The inputs that the caller set. None if there is no `input`, even an empty one."""
        fields = self.choices[choice].input
        return None if fields is None else [*fields, *self.pointers]

    def by_name(self, choice: int) -> bool:
        """Whether the inputs that it leaves out are filled from fields of the same name."""
        return self.written.route or self.choices[choice].input is None

    def paths(self, templates: Iterable[Template]) -> list[Path]:
        """What these of its templates read, and what its pointers do."""
        paths = {path for template in templates for path in template.references}
        return [*sorted(paths), *map(as_path, self.pointers.values())]

    def roots(self, templates: Iterable[Template]) -> Set[str]:
        return {path[0] for path in self.paths(templates)}

    def decide(self, values: Values, evaluator: Evaluator) -> bool:
        if self.condition is None:
            return True
        verdict = fill_at("if", self.condition, values, evaluator)
        if verdict.kind not in ("boolean", "null"):
            problem = f"gives {with_article(verdict.kind)}, and must give true, false or null"
            raise StepFailure("invalid_condition", f"if {problem}. Compare it with something")
        return verdict == b"true"

    def items(self, values: Values, evaluator: Evaluator) -> list[Json]:
        """Of a very long array, only enough to show that it is too long."""
        with located("for_each"):
            array = evaluator.fill_items(self.for_each, values) if self.for_each else Json()
        if array.kind != "array":
            remedy = ". To allow for that, end it with || `[]`" if array.kind == "null" else ""
            message = f"for_each gives {with_article(array.kind)}, and must give an array{remedy}"
            raise StepFailure("invalid_items", message)
        return list(islice(rawjson.children(array), _MOST_COUNTED + 1))


def counted(items: int) -> str:
    return f"{items:,} items" if items <= _MOST_COUNTED else f"over {_MOST_COUNTED:,} items"


def place_of(step: WorkflowStep, index: int, *, brief: bool = False) -> str:
    """How a message names a step. A `brief` one goes on to name its agent."""
    if isinstance(step, ListStep):
        return f"pipeline[{index}]" + ("" if brief else f" ({step.agent[0]})")
    return f"workflow.steps[{index}] ({one_line(step.name)})"


@dataclass(frozen=True)
class _Compiler:
    roots: Sequence[str]
    names: Sequence[str]
    dated: bool

    def choice(
        self, written: WorkflowStep | WorkflowChoice, prefix: str, base: CompiledChoice
    ) -> CompiledChoice:
        """`base`, with the fields that are written here in place of its own."""
        if written.input:
            fields = written.input.fields
            base = replace(base, input={n: self._input(prefix, n, fields[n]) for n in fields})
        if written.output:
            template = self._at(place := f"{prefix}output", written.output, "result")
            base = replace(base, output=Field(place, template))
        if written.accept:
            place = f"{prefix}accept"
            template = self.whole(place, written.accept, "boolean", "result", "output")
            base = replace(base, accept=Field(place, template))
        return base

    def whole(self, place: str, source: Json, kind: str, *own: str) -> Template:
        template = self._at(place, source, *own)
        if not template.whole and source.kind != kind:
            bare = (rawjson.text_of(source) or "…").replace("{{", "").replace("}}", "")
            example = f'"{{{{ {one_line(bare, 80)} }}}}"'
            message = f"{place} must be one template, such as {example}"
            raise StepFailure("invalid_template", message)
        return template

    def _input(self, prefix: str, name: str, source: Json) -> Field:
        place = prefix + _place(name)
        if "{{" in name:
            message = f"{place} has a template in its name, and only a value can have one"
            raise StepFailure("invalid_template", message)
        template = self._at(place, source)
        return Field(place, template, droppable=template.whole or self.dated)

    def _at(self, place: str, source: Json, *own: str) -> Template:
        return compile_at(place, source, self.roots, self.names, own, dated=self.dated)


def _place(name: str) -> str:
    return f"input.{one_line(name, 80)}"
