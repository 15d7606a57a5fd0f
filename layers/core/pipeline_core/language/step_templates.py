"""One workflow step's templates: compiling them, and what each of them must give."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Self

from pipeline_core.language.templates import (
    BadTemplate,
    Evaluator,
    NullValue,
    Template,
    TemplateFailure,
    UnknownRoot,
)
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.workflow import WorkflowStep

Values = Mapping[str, Json]  # by root. One that is absent is null.

_MOST_COUNTED = 10_000


@dataclass(frozen=True)
class StepTemplates:
    condition: Template | None
    for_each: Template | None
    input: Mapping[str, Template]

    @classmethod
    def compile(cls, step: WorkflowStep, names: Sequence[str]) -> Self:
        """`names` is every step's id, in order. Raises `StepFailure`."""
        roots = ["payload", *names[: names.index(step.name)]]
        condition = _whole("if", step.condition, "boolean", roots, names)
        for_each = _whole("for_each", step.for_each, "array", roots, names)
        roots += ["item"] if for_each else []
        fields = step.input.fields if step.input else {}
        if name := next((name for name in fields if "{{" in name), None):
            message = f"{_place(name)} has a template in its name, and only a value can have one"
            raise StepFailure("invalid_template", message)
        input_ = {n: compile_at(_place(n), value, roots, names) for n, value in fields.items()}
        return cls(condition, for_each, input_)

    @property
    def opening(self) -> list[Template]:
        return [*filter(None, [self.condition, self.for_each])]

    @property
    def all(self) -> list[Template]:
        return [*self.opening, *self.input.values()]

    def decide(self, values: Values, evaluator: Evaluator) -> bool:
        if self.condition is None:
            return True
        verdict = fill_at("if", self.condition, values, evaluator)
        if verdict.kind not in ("boolean", "null"):
            problem = f"gives {_a(verdict)}, and must give true, false or null"
            raise StepFailure("invalid_condition", f"if {problem}. Compare it with something")
        return verdict == b"true"

    def items(self, values: Values, evaluator: Evaluator, most: int, limit: str) -> list[Json]:
        """`limit` names what sets `most`."""
        with _located("for_each"):
            array = evaluator.fill_items(self.for_each, values) if self.for_each else Json()
        if array.kind != "array":
            remedy = ". To allow for that, end it with || `[]`" if array.kind == "null" else ""
            message = f"for_each gives {_a(array)}, and must give an array{remedy}"
            raise StepFailure("invalid_items", message)
        items = list(islice(rawjson.children(array), _MOST_COUNTED + 1))
        if len(items) > most:
            count = f"{len(items):,}" if len(items) <= _MOST_COUNTED else f"over {_MOST_COUNTED:,}"
            message = f"for_each gives {count} items, and {limit} is {most}"
            raise StepFailure("too_many_items", f"{message}. To keep the first, add | [:{most}]")
        return items

    def field(self, name: str, values: Values, evaluator: Evaluator, needed: bool) -> Json | None:
        """None if it is one template that gives null, and the agent can do without it."""
        with _located(_place(name)):
            try:
                return evaluator.fill(self.input[name], values, refuse_null=True)
            except NullValue:
                if needed or not self.input[name].whole:
                    raise
        return None


def roots_of(templates: Sequence[Template]) -> Set[str]:
    return {root for template in templates for root in template.roots}


def compile_at(place: str, source: Json, roots: Sequence[str], names: Sequence[str]) -> Template:
    with _located(place):
        try:
            return Template.compile(source, roots)
        except UnknownRoot as unknown:
            if unknown.root not in names:
                raise
            message = f'{place}{unknown.place} names "{unknown.root}", which is not an earlier step'
            raise StepFailure("invalid_template", f"{message}. Write it before this one") from None


def fill_at(place: str, template: Template, values: Values, evaluator: Evaluator) -> Json:
    with _located(place):
        return evaluator.fill(template, values, refuse_null=False)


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


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except (BadTemplate, TemplateFailure) as error:
        code = "invalid_template" if isinstance(error, BadTemplate) else "template_failed"
        raise StepFailure(code, f"{place}{error.place} {error}".removesuffix(".")) from None


def _place(name: str) -> str:
    return f"input.{one_line(name, 80)}"


def _a(value: Json) -> str:
    article = {"null": "", "array": "an ", "object": "an "}.get(value.kind, "a ")
    return article + value.kind
