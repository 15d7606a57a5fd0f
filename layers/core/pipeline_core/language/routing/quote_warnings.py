"""What may be a mistake, but can't be shown to be one before the task runs."""

from collections.abc import Iterable

from pipeline_core.language.entries import Agent, Input
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.routes import Route
from pipeline_core.language.routing.scope import EarlierStep, Later
from pipeline_core.protocol.errors import did_you_mean, quoted


def add_quote_warnings(
    route: Route,
    place: str,
    agent_id: str,
    agent: Agent,
    sent: Iterable[str],
    read: Iterable[tuple[EarlierStep, str]],
) -> None:
    """`sent` is the fields that the caller set, and `read` the outputs' fields that they use."""
    declared = agent.inputs and not agent.named  # a named seller has only those in its path
    if declared and (name := next((n for n in sent if n not in agent.inputs), None)):
        route.warnings.append(
            f"{place} sends {quoted(name)}, which {agent_id} does not list as an input."
            + did_you_mean(name, agent.inputs)
        )
    for source, name in read:
        if (outputs := source.agent.outputs) is not None and name not in outputs:
            route.quote_warnings.append(
                f"{place} reads {quoted(name)}, not a known field of {source.agent_id}."
                + did_you_mean(name, outputs)
            )
            break
    for name, spec in agent.inputs.items():
        if isinstance(value := route.fields.get(name), Later) and (lack := _lack(value, spec)):
            route.quote_warnings.append(
                f"{place} will fail unless an earlier step gives {quoted(name)}: {lack}."
            )


def _lack(value: Later, spec: Input) -> str | None:
    """What is wrong with an input, if the earlier steps turn out not to supply it."""
    if value.original and value.original.kind != "null":
        try:
            inputs.fit(value.original, spec)
        except inputs.Unfit as unfit:
            return f"yours {unfit}"
    return "none is known to" if value.doubtful and spec.required else None
