"""What a pipeline costs its caller, and the caps that it must stay under."""

from typing import Literal

from pydantic import BaseModel

from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.networks import usdc

# Kept from a refund to cover the two settlements, so that failing on purpose is never free.
REFUND_FEE = 2000


class Tariff(BaseModel):
    """The stack's parameters that set prices."""

    pricing_mode: Literal["flat", "cost_plus"]
    price: int
    margin: int
    max_steps: int
    max_task_cost: int


def check_length(steps: int, tariff: Tariff) -> None:
    if steps > tariff.max_steps:
        raise bad_request(
            "too_many_steps",
            f"pipeline has {steps} steps, and the limit is {tariff.max_steps}. Shorten it.",
        )


def price_for(cost: int, tariff: Tariff) -> int:
    cap = tariff.max_task_cost
    if cost > cap:
        raise bad_request(
            "cost_cap_exceeded",
            f"pipeline would pay its agents {usdc(cost)} USDC ({cost} base units), and the limit "
            f"is {usdc(cap)} USDC ({cap}). Use fewer or cheaper agents.",
        )
    if tariff.pricing_mode == "cost_plus":
        return max(tariff.price, cost + tariff.margin)
    return tariff.price
