"""A task as it is stored: the caller's side of the work, which is erased soon after it ends."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from pipeline_core.domain.account import Outcome

Status = Literal["queued", "running"] | Outcome


class _Stored(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", hide_input_in_errors=True
    )


class Blob(_Stored):
    """Users' JSON as opaque bytes: held here if it is small, and under an S3 key if not."""

    size: int
    inline: bytes | None = Field(default=None, repr=False)
    key: str | None = None


class Step(_Stored):
    status: Literal["running", "completed", "failed"] = "running"
    output: Blob | None = None
    error: str | None = None
    # When each attempt that may have paid for this step gives up.
    attempt_deadlines: list[float] = []


class Callback(_Stored):
    url: str = Field(repr=False)
    secret: str | None = Field(default=None, repr=False)


class Task(_Stored):
    session_id: str
    payload: Blob
    wiring: Blob
    callback: Callback | None = None
    steps: list[Step] = []  # those that have begun
    warnings: list[str] = []
    lifetime: int  # seconds that the status stays readable after the task ends

    @property
    def outputs(self) -> list[Blob]:
        return [step.output for step in self.steps if step.output]
