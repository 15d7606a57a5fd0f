"""The shapes of our answers, for /openapi.json.

Answers are spliced from raw JSON and never pass through these models. They forbid extra fields, so
the tests notice when the two drift apart.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from x402.schemas import PaymentRequired

from pipeline_core.domain.plan import Status

Amount = Annotated[int, Field(ge=0, description="Base units of USDC: 30000 is 0.03.")]
Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class _Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Error(_Answer):
    error: str = Field(description="A sentence that names the field and the mend.")
    code: str


class GatewayError(_Answer):
    """The gateway's own answer, when a function has died or run out of time."""

    message: str


class PaymentChallenge(PaymentRequired):
    """The terms of the PAYMENT-REQUIRED header, and why any payment sent was refused."""

    code: str


class Accepted(_Answer):
    task_id: str = Field(description="Anyone who has it can read the status.")
    status: Status
    session_id: str


class _Movement(_Answer):
    status: Literal["pending", "paid", "unpaid"]
    transaction: str | None


class Refund(_Movement):
    amount: Amount | None = Field(description="Null until it is worked out.")


class Receipt(_Movement):
    amount: Amount
    payer: str
    network: str
    refund: Refund | None


class StepPayment(_Movement):
    amount: Amount
    pay_to: str


class Expired(Error):
    task_id: str
    payment: Receipt


class StepStatus(_Answer):
    agent: str
    status: Literal["running", "completed", "failed"]
    output: Any
    duration_ms: int | None
    error: str = Field("", description="Only on a failed step.")
    payment: StepPayment | None


class TaskStatus(Accepted):
    pipeline: list[str]
    failed_at: str = Field("", description="The agent, if the task is partial or failed.")
    error: str = Field("", description="Why, if the task is partial or failed.")
    steps: list[StepStatus] = Field(description="The steps that have begun.")
    final_output: Any = Field(description="The last completed step's output, once the task ends.")
    accumulated: dict[str, Any]
    started_at: Timestamp
    completed_at: Timestamp | None
    warnings: list[str]
    payment: Receipt


class QuotedStep(_Answer):
    agent: str
    cost: Amount
    inputs: dict[str, str] = Field(description="Where each field will come from.")
    passes_through: bool = Field(description="Nothing matches, so it gets all that there is.")


class Quote(_Answer):
    price: Amount
    cost: Amount
    network: str
    asset: str
    steps: list[QuotedStep]
    warnings: list[str]


class AgentInput(_Answer):
    type: str
    required: bool
    description: str = ""
    minimum: int | None = None
    maximum: int | None = None
    enum: list[str | int] | None = None


class ListedAgent(_Answer):
    id: str
    description: str
    price: Amount
    inputs: dict[str, AgentInput]


class Catalog(_Answer):
    agents: list[ListedAgent]
    network: str
    asset: str
    price: Amount
    pricing_mode: Literal["flat", "cost_plus"]
    max_steps: int
    max_task_cost: Amount
