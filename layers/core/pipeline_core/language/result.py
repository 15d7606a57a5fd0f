"""A workflow's `output`: the template for its final_output."""

from collections.abc import Callable, Mapping, Sequence

from pipeline_core.language.step_templates import compile_at, fill_at
from pipeline_core.language.templates import Evaluator, Template
from pipeline_core.protocol.rawjson import Json


def compile_output(source: Json, names: Sequence[str]) -> Template:
    return compile_at("output", source, ["payload", *names], names)


def final_output(
    source: Json,
    outputs: Mapping[str, Json | None],
    payload: Callable[[], Json],
    evaluator: Evaluator | None = None,
) -> Json:
    """`outputs` has every step's id. Raises `StepFailure`."""
    template = compile_output(source, list(outputs))
    values = {name: output for name, output in outputs.items() if output}
    if "payload" in template.roots:
        values["payload"] = payload()
    return fill_at("output", template, values, evaluator or Evaluator())
