"""HTTP to one deployment: sending a request again after a fault, and reading what came back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import sleep
from typing import TypeVar

import httpx
from pydantic import BaseModel
from socksio import SOCKSError

from distill_pipeline.errors import (
    PaymentRefused,
    PipelineError,
    Rejected,
    TaskNotFound,
    Unavailable,
)
from distill_pipeline.models import Document

_D = TypeVar("_D", bound=Document)

_PREFIX = "/entrypoints/pipeline"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_TIMEOUT = httpx.Timeout(35, connect=10)  # the gateway itself gives up at 30 s
_FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30
# httpx lets a SOCKSError through from its greeting to a proxy.
_NEVER_SENT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.PoolTimeout,
    httpx.ProxyError,
    SOCKSError,
)
# The 503s that the service gives only before it has tried to settle.
_UNCHARGED = (
    "chain_unavailable",
    "facilitator_unavailable",
    "subsidy_cap_reached",
    "too_slow",
    "wallet_low",
)


@dataclass(frozen=True)
class Fault:
    """An attempt that brought neither an answer nor a refusal."""

    cause: str
    harmless: bool  # certain to have moved no money
    retry: bool = True
    retry_after: float | None = None


class _Problem(BaseModel):
    """The body of every error that the service itself makes."""

    error: str
    code: str
    task_id: str | None = None


class Connection:
    def __init__(self, url: str, retries: int) -> None:
        self._base = base_url(url)
        self._retries = retries
        self._http = open_http(self._base)

    def close(self) -> None:
        self._http.close()

    def ask(
        self,
        route: str,
        shape: type[_D],
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        faults: list[Fault] | None = None,
    ) -> tuple[_D, httpx.Headers]:
        """GET, or POST a body, the same bytes each time. Failed attempts are added to `faults`."""
        faults = [] if faults is None else faults
        for _ in self._attempts(faults):
            try:
                response = self._send(route, body, headers or {})
            except (httpx.RequestError, SOCKSError) as error:
                cause = f"No answer came from {self._base.host} ({type(error).__name__})."
                if self._http.trust_env and (names := _set("HTTPS_PROXY", "ALL_PROXY")):
                    cause += f" Check the proxy in {names}."
                faults.append(Fault(cause, harmless=isinstance(error, _NEVER_SENT)))
                continue
            if response.is_success:
                with suppress(ValueError):
                    return shape.parse(response.content), response.headers
            faults.append(_fault(response))
        raise Unavailable(faults[-1].cause)

    def _attempts(self, faults: list[Fault]) -> Iterator[None]:
        yield
        for attempt in range(self._retries):
            pause = faults[-1].retry_after or min(_FIRST_PAUSE * 2**attempt, LONGEST_PAUSE)
            if not faults[-1].retry or pause > LONGEST_PAUSE:
                return
            sleep(pause)
            yield

    def _send(self, route: str, body: bytes | None, headers: Mapping[str, str]) -> httpx.Response:
        url = f"{self._base}/{route}"
        if body is None:  # a large status is a 303 to its download
            return self._http.get(url, headers=headers, follow_redirects=True)
        # A redirect would hand the body, and any payment for it, to someone else.
        headers = {"Content-Type": "application/json", **headers}
        return self._http.post(url, content=body, headers=headers, follow_redirects=not body)


def open_http(url: httpx.URL) -> httpx.Client:
    """A client with the environment's proxy and certificates, unless `url` is on this machine."""
    try:
        return httpx.Client(timeout=_TIMEOUT, trust_env=url.host not in _LOOPBACK)
    except (ValueError, httpx.InvalidURL):  # their words may quote the proxy's password
        names = (
            _set("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY") or "the system's settings"
        )
        raise ValueError(
            f"The proxy can't be used: check {names}. A proxy's URL starts with http://, "
            "https://, socks5:// or socks5h://, and NO_PROXY lists hosts."
        ) from None
    except OSError as error:
        names = _set("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE") or "the certifi package"
        raise ValueError(f"TLS can't be set up ({error.strerror}): check {names}.") from None


def _set(*variables: str) -> str:
    """Those that are set, in either case."""
    return " or ".join(
        name for name in os.environ if name.upper() in variables and os.environ[name]
    )


def retry_after(headers: httpx.Headers) -> float | None:
    seconds = headers.get("retry-after", "")
    return float(seconds) if seconds.isascii() and seconds.isdigit() else None


def _fault(response: httpx.Response) -> Fault:
    """Raises instead if the service has made up its mind."""
    status, problem = response.status_code, None
    with suppress(ValueError):
        problem = _Problem.model_validate_json(response.content)
    passing = status in (408, 429) or response.is_server_error
    if problem and response.is_client_error and not passing:
        raise _refusal(problem, response)
    cause = f"HTTP {status} came back, which is no answer of Pipeline's."
    if not (passing or response.is_success):
        cause += " Check the URL."
    return Fault(
        f"HTTP {status}: {problem.error}" if problem else cause,
        harmless=status == 429 or (problem is not None and problem.code in _UNCHARGED),
        retry=passing or response.is_success or bool(response.history),
        retry_after=retry_after(response.headers),
    )


def _refusal(problem: _Problem, response: httpx.Response) -> PipelineError:
    if problem.code in ("task_not_found", "task_expired"):
        return TaskNotFound(problem.error, task_id=problem.task_id)
    if response.status_code == 402:
        terms = response.headers.get("payment-required", "")
        return PaymentRefused(problem.error, problem.code, terms)
    return Rejected(problem.error, problem.code)


def base_url(text: str) -> httpx.URL:
    """The deployment's URL, or the invoke URL that listings give for it."""
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text.strip().rstrip("/").removesuffix(f"{_PREFIX}/invoke") + _PREFIX)
        # Over plain HTTP, anyone on the way could put their own address in the terms.
        if (url.scheme == "https" and url.host) or (url.scheme == "http" and url.host in _LOOPBACK):
            return url
    raise ValueError("The service's URL must start with https://, or be http:// on this machine.")
