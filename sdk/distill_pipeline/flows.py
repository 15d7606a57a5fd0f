"""The client's logic does no waiting of its own. It yields these, and a client carries them out."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

T = TypeVar("T")


@dataclass(frozen=True)
class Send:
    """Answered with the whole response, or with the error that came instead."""

    request: httpx.Request
    seconds: float  # in all, after which the answer is a TimeoutError


@dataclass(frozen=True)
class Pause:
    seconds: float


Flow = Generator[Send | Pause, Any, T]
Stream = Generator[Send | Pause | T, Any, None]  # each T is for the caller
