"""A seller's job as a run stores it. Reading one needs none of the code that polls it."""

from pydantic import Field

from pipeline_core.infra.stored import Stored


class Job(Stored):
    """Work that an agent has accepted, and where to ask for its result."""

    url: str = Field(repr=False)
    token: str = Field("", repr=False)
    began: float
    pause: float  # before the first poll
