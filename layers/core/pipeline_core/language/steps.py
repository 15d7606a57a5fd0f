"""One step's fields: compiling them, and what each of them must give."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import islice
from typing import Self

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
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.workflow import WorkflowStep

_MOST_COUNTED = 10_000


@dataclass(frozen=True)
class CompiledStep:
    written: WorkflowStep
    input: Mapping[str, Template]
    pointers: Mapping[str, str]  # a list's
    condition: Template | None = None
    for_each: Template | None = None

    @classmethod
    def compile(cls, step: WorkflowStep, names: Sequence[str]) -> Self:
        """`names` is every step's name, in order. Raises `StepFailure`."""
        fields = step.input.fields if step.input else {}
        roots = ["payload", *names[: names.index(step.name)]]
        if isinstance(step, ListStep):
            check_pointers(step, roots)
            return cls(step, {n: Template.literal(v) for n, v in fields.items()}, step.pointers)
        condition = _whole("if", step.condition, "boolean", roots, names)
        for_each = _whole("for_each", step.for_each, "array", roots, names)
        roots += ["item"] if for_each else []
        if name := next((name for name in fields if "{{" in name), None):
            message = f"{_place(name)} has a template in its name, and only a value can have one"
            raise StepFailure("invalid_template", message)
        input_ = {n: compile_at(_place(n), value, roots, names) for n, value in fields.items()}
        return cls(step, input_, {}, condition, for_each)

    @property
    def opening(self) -> list[Template]:
        return [*filter(None, [self.condition, self.for_each])]

    @property
    def all(self) -> list[Template]:
        return [*self.opening, *self.input.values()]

    @property
    def given(self) -> list[str] | None:
        """The inputs that the caller set. None if the step has no `input`, even an empty one."""
        return [*self.input, *self.pointers] if self.written.input else None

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

    def items(self, values: Values, evaluator: Evaluator, most: int, limit: str) -> list[Json]:
        """`limit` names what sets `most`."""
        with located("for_each"):
            array = evaluator.fill_items(self.for_each, values) if self.for_each else Json()
        if array.kind != "array":
            remedy = ". To allow for that, end it with || `[]`" if array.kind == "null" else ""
            message = f"for_each gives {with_article(array.kind)}, and must give an array{remedy}"
            raise StepFailure("invalid_items", message)
        items = list(islice(rawjson.children(array), _MOST_COUNTED + 1))
        if len(items) > most:
            count = f"{len(items):,}" if len(items) <= _MOST_COUNTED else f"over {_MOST_COUNTED:,}"
            message = f"for_each gives {count} items, and {limit} is {most}"
            raise StepFailure("too_many_items", f"{message}. To keep the first, add | [:{most}]")
        return items

    def field(self, name: str, values: Values, evaluator: Evaluator, needed: bool) -> Json | None:
        """None if it is one template that gives null, and the agent can do without it."""
        with located(_place(name)):
            try:
                return evaluator.fill(self.input[name], values, refuse_null=True)
            except NullValue:
                if needed or not self.input[name].whole:
                    raise
        return None


def place_of(step: WorkflowStep, index: int, *, brief: bool = False) -> str:
    """How a message names a step. A `brief` one goes on to name its agent."""
    if isinstance(step, ListStep):
        return f"pipeline[{index}]" + ("" if brief else f" ({step.agent[0]})")
    return f"workflow.steps[{index}] ({one_line(step.name)})"


def _whole(
    place: str, source: Json | None, kind: str, roots: Sequence[str], names: Sequence[str]
) -> Template | None:
    if source is None:
        return None
    template = compile_at(place, source, roots, names)
    if not template.whole and source.kind != kind:
        bare = (rawjson.text_of(source) or "…").replace("{{", "").replace("}}", "")
        example = f'"{{{{ {one_line(bare, 80)} }}}}"'
        raise StepFailure("invalid_template", f"{place} must be one template, such as {example}")
    return template


def _place(name: str) -> str:
    return f"input.{one_line(name, 80)}"
