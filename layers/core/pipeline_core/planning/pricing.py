"""What a pipeline costs its caller, and the caps that it must stay under."""

from pipeline_core.infra.settings import Settings
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.networks import usdc

# Kept from a refund to cover the two settlements, so that failing on purpose is never free.
REFUND_FEE = 2000


def check_length(steps: int, settings: Settings) -> None:
    if steps > settings.max_steps:
        raise bad_request(
            "too_many_steps",
            f"pipeline has {steps} steps, and the limit is {settings.max_steps}. Shorten it.",
        )


def price_for(cost: int, settings: Settings) -> int:
    cap = settings.max_task_cost
    if cost > cap:
        raise bad_request(
            "cost_cap_exceeded",
            f"pipeline would pay its agents {usdc(cost)} USDC ({cost} base units), and the limit "
            f"is {usdc(cap)} USDC ({cap}). Use fewer or cheaper agents.",
        )
    if settings.pricing_mode == "cost_plus":
        return max(settings.price, cost + settings.margin)
    return settings.price
