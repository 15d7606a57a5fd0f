"""The service's answers, typed. Amounts are base units of USDC: 30000 is 0.03."""

from pydantic import Field

from pipeline_core.protocol import answers
from pipeline_core.protocol.answers import Catalog, Document, Quote, QuotedStep, State, StepPayment

__all__ = [
    "Agent",
    "Call",
    "Catalog",
    "Document",
    "Input",
    "Order",
    "Payment",
    "Quote",
    "QuotedStep",
    "Row",
    "Rows",
    "State",
    "Status",
    "Step",
    "StepPayment",
    "Submission",
    "Transfer",
    "Workflow",
    "Workflows",
]

Agent = answers.ListedAgent
Call = answers.CallStatus
Input = answers.AgentInput
Payment = answers.Receipt
Row = answers.Row
Rows = answers.Rows
Status = answers.TaskStatus
Step = answers.StepStatus
Submission = answers.Accepted
Transfer = answers.Movement
Workflow = answers.ListedWorkflow
Workflows = answers.Workflows


class Order(answers.Shape):
    """A request and its signed payment. However often it is sent, it buys one task.

    Store it as you would a secret: whoever holds it can read the task's result.
    """

    price: int
    network: str
    body: str = Field(repr=False)
    payment: str = Field(repr=False)
    idempotency_key: str | None = None
