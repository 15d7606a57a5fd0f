"""What a task costs its caller, and the caps that it must stay under."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline_core.infra.settings import Settings
from pipeline_core.language.entries import Agent
from pipeline_core.language.plan import Step, possible_agents
from pipeline_core.money.hold import Fees, WaitFee
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.networks import usdc
from pipeline_core.runs.model.run import Edition

# Kept from a refund to cover the two settlements, so that failing on purpose is never free.
REFUND_FEE = 2000
# For each second of a slow agent's time. A waiting function costs 16.7, and a poll about 76.
_BUSY_RATE, _IDLE_RATE = 20, 1
_FREQUENT_POLL_SECONDS = 60


def check_length(steps: int, settings: Settings) -> None:
    if steps > settings.max_steps:
        raise bad_request(
            "too_many_steps",
            f"pipeline has {steps} steps, and the limit is {settings.max_steps}. Shorten it.",
        )


@dataclass(frozen=True)
class Price:
    amount: int  # charged up front
    cost: int  # the most that the agents can take of it
    fees: Fees | None = None  # set if it is metered
    edition: Edition | None = None
    wait_fee: int = 0  # the part of `amount` that is set aside for slow agents' time


def of_list(steps: list[Step], settings: Settings, *, trusted: bool) -> Price:
    """A stranger is never paid with the operator's money, whatever the pricing mode."""
    cost = _cost("pipeline", steps, settings.max_task_cost)
    if settings.pricing_mode == "cost_plus" or not trusted:
        return Price(max(settings.price, cost + settings.margin), cost)
    return Price(settings.price, cost)


def metered(
    steps: list[Step],
    settings: Settings,
    edition: Edition | None = None,
    agents: Mapping[str, Agent] | None = None,
) -> Price:
    cost = _cost("workflow", steps, settings.max_workflow_cost)
    waits = {name: fee for name, agent in (agents or {}).items() if (fee := _wait_fee(agent))}
    fees = Fees(task=settings.workflow_fee, call=settings.call_fee, waits=waits or None)
    kept = fees.most(calls := possible_agents(steps))
    waiting = kept - fees.for_calls(len(calls))
    return Price(cost + kept + (edition.markup if edition else 0), cost, fees, edition, waiting)


def _wait_fee(agent: Agent) -> WaitFee | None:
    if agent.takes_seconds is None:
        return None
    return WaitFee(
        seconds=agent.takes_seconds,
        busy_seconds=max(math.ceil(agent.timeout_seconds), _FREQUENT_POLL_SECONDS),
        busy_rate=_BUSY_RATE,
        idle_rate=_IDLE_RATE,
    )


def _cost(subject: str, steps: list[Step], cap: int) -> int:
    if (cost := sum(step.ceiling for step in steps)) > cap:
        raise bad_request(
            "cost_cap_exceeded",
            f"{subject} would pay its agents {usdc(cost)} USDC ({cost} base units), and the limit "
            f"is {usdc(cap)} USDC ({cap}). Use fewer or cheaper agents.",
        )
    return cost
