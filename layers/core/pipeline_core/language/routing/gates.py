"""Flags in an output that stop a task: an agent's own, and those that guard a later agent."""

from collections.abc import Set

from pipeline_core.language.entries import Agent, Flag
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.scope import Scope
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.rawjson import Json


def check_gates(agent_id: str, agent: Agent, scope: Scope, named: Set[str]) -> None:
    """A gate reads its agent's latest output, and any older one that the step names."""
    for index, earlier in enumerate(scope.earlier):
        gate = agent.gates.get(earlier.agent_id)
        counts = earlier.name in named or index == scope.latest(earlier.agent_id)
        if not (gate and earlier.output and counts):
            continue
        outputs = [earlier.output]
        if earlier.fans_out:
            outputs = [item for item in rawjson.children(earlier.output) if item.kind != "null"]
        for output in outputs:
            if stop := stop_reason(earlier.agent_id, output, gate):
                raise StepFailure("gate_closed", f"{agent_id} was not called, because {stop}")


def stop_reason(agent_id: str, output: Json, flag: Flag) -> str | None:
    """What to tell the caller, unless the flag in this output is true."""
    path = rawjson.tokens(flag.flag)
    value, name = rawjson.find(output, path), ".".join(path)
    if not flag.required if value is None else inputs.is_true(value):
        return None
    said = f"reported {name}: {one_line(value.decode(), 40)}" if value else f"did not report {name}"
    reason = flag.reason and rawjson.text_of(rawjson.find(output, rawjson.tokens(flag.reason)))
    return f"{agent_id} {said}" + (f" ({reason})" if reason else "")
