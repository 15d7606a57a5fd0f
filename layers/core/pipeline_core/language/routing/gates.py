"""Flags in an output that stop a task: an agent's own, and those that guard a later agent."""

from collections.abc import Iterable, Iterator, Set

from pipeline_core.language.entries import Agent, Flag
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.scope import Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json


def check_gates(agent_id: str, agent: Agent, scope: Scope, named: Set[str]) -> None:
    for judge, gate in agent.gates.items():
        for output in _verdicts(judge, gate, scope, named):
            if stop := stop_reason(judge, output, gate):
                raise StepFailure("gate_closed", f"{agent_id} was not called, because {stop}")


def _verdicts(judge: str, gate: Flag, scope: Scope, named: Set[str]) -> Iterator[Json]:
    """A gate reads its agent's latest output, and any older one that the step names."""
    latest, flag = scope.latest(judge) or 0, rawjson.tokens(gate.flag)
    for index, step in enumerate(scope.earlier):
        if not step.output or (index < latest and step.name not in named):
            continue
        outputs: Iterable[Json] = [step.output]
        if step.fans_out:
            outputs = (item for item in rawjson.children(step.output) if item.kind != "null")
        if judge == step.agent_id:
            yield from outputs
        elif judge in step.fallbacks:  # only the flag shows which items it answered
            yield from (output for output in outputs if rawjson.find(output, flag))


def stop_reason(agent_id: str, output: Json, flag: Flag) -> str | None:
    """What to tell the caller, unless the flag in this output is true."""
    path = rawjson.tokens(flag.flag)
    value, name = rawjson.find(output, path), ".".join(path)
    if not flag.required if value is None else inputs.is_true(value):
        return None
    said = f"reported {name}: {one_line(value.decode(), 40)}" if value else f"did not report {name}"
    reason = flag.reason and rawjson.text_of(rawjson.find(output, rawjson.tokens(flag.reason)))
    return f"{agent_id} {said}" + (f" ({reason})" if reason else "")
