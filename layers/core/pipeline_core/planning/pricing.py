"""What a task costs its caller, and the caps that it must stay under."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from pipeline_core.domain.account import Edition, Fees
from pipeline_core.domain.plan import Step
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.networks import usdc

# Kept from a refund to cover the two settlements, so that failing on purpose is never free.
REFUND_FEE = 2000


class Tariff(BaseModel, defer_build=True):
    """The stack's parameters that set prices."""

    pricing_mode: Literal["flat", "cost_plus"]
    price: int
    margin: int
    max_steps: int
    max_task_cost: int
    # Only the functions that quote are given these.
    workflow_fee: int = 0
    call_fee: int = 0
    max_workflow_cost: int = 0


def check_length(steps: int, tariff: Tariff) -> None:
    if steps > tariff.max_steps:
        raise bad_request(
            "too_many_steps",
            f"pipeline has {steps} steps, and the limit is {tariff.max_steps}. Shorten it.",
        )


@dataclass(frozen=True)
class Price:
    amount: int  # charged up front
    cost: int  # the most that the agents can take of it
    fees: Fees | None = None  # set if it is metered
    edition: Edition | None = None


def of_list(steps: list[Step], tariff: Tariff, *, trusted: bool) -> Price:
    """A stranger is never paid with the operator's money, whatever the pricing mode."""
    cost = _cost("pipeline", steps, tariff.max_task_cost)
    if tariff.pricing_mode == "cost_plus" or not trusted:
        return Price(max(tariff.price, cost + tariff.margin), cost)
    return Price(tariff.price, cost)


def metered(steps: list[Step], tariff: Tariff, edition: Edition | None = None) -> Price:
    cost = _cost("workflow", steps, tariff.max_workflow_cost)
    fees = Fees(task=tariff.workflow_fee, call=tariff.call_fee)
    kept = fees.for_calls(sum(step.possible_calls for step in steps))
    return Price(cost + kept + (edition.markup if edition else 0), cost, fees, edition)


def _cost(subject: str, steps: list[Step], cap: int) -> int:
    if (cost := sum(step.ceiling for step in steps)) > cap:
        raise bad_request(
            "cost_cap_exceeded",
            f"{subject} would pay its agents {usdc(cost)} USDC ({cost} base units), and the limit "
            f"is {usdc(cap)} USDC ({cap}). Use fewer or cheaper agents.",
        )
    return cost
