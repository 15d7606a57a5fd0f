"""The service's answers, typed. Amounts are base units of USDC: 30000 is 0.03."""

import json
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.rawjson import Json

State = Literal["queued", "running", "completed", "partial", "failed"]

_STATUS_NESTING = limits.NESTING + 10  # the deepest output, and the status around it


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Document(_Model):
    """A whole answer, which remembers the JSON that it was read from."""

    _raw: Json = PrivateAttr()

    @property
    def raw(self) -> Json:
        """The JSON as bytes, with every digit of every number and any field newer than we are."""
        return self._raw

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Raises ValueError."""
        raw = rawjson.parse(body, nesting=_STATUS_NESTING)
        # By way of Decimal, since int() refuses more than 4,300 digits.
        document = cls.model_validate(json.loads(raw, parse_int=_integer))
        document._raw = raw
        return document


def _integer(digits: str) -> int:
    return int(digits) if len(digits) < 100 else int(Decimal(digits))


class Transfer(_Model):
    status: Literal["pending", "paid", "unpaid"]
    amount: int | None = None
    transaction: str | None = None


class StepPayment(Transfer):
    pay_to: str


class Payment(Transfer):
    payer: str
    network: str
    refund: Transfer | None = None


class Step(_Model):
    agent: str
    status: Literal["running", "completed", "failed"]
    output: Any = None
    duration_ms: int | None = None
    error: str | None = None
    payment: StepPayment | None = None


class Submission(Document):
    task_id: str
    session_id: str
    status: State

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class Status(Submission):
    pipeline: list[str]
    steps: list[Step]
    final_output: Any = None
    accumulated: dict[str, Any]
    failed_at: str | None = None
    error: str | None = None
    started_at: datetime
    completed_at: datetime | None = None
    warnings: list[str] = []
    payment: Payment


class QuotedStep(_Model):
    agent: str
    cost: int
    inputs: dict[str, str]  # field → where its value comes from
    passes_through: bool


class Quote(Document):
    price: int
    cost: int
    network: str
    asset: str
    steps: list[QuotedStep]
    warnings: list[str]


class Input(_Model):
    type: str
    required: bool
    description: str | None = None
    minimum: int | None = None
    maximum: int | None = None
    enum: list[str | int] | None = None


class Agent(_Model):
    id: str
    description: str
    price: int
    inputs: dict[str, Input]


class Catalog(Document):
    agents: list[Agent]
    network: str
    asset: str
    price: int
    pricing_mode: str
    max_steps: int
    max_task_cost: int


class Order(_Model):
    """A request and its signed payment. However often it is sent, it buys one task.

    Store it as you would a secret: whoever holds it can read the task's result.
    """

    price: int
    network: str
    body: str = Field(repr=False)
    payment: str = Field(repr=False)
    idempotency_key: str | None = None
