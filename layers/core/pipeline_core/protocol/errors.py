"""The two expected ways to fail, and the wording that they share.

    Rejection      an HTTP request is turned down, and nothing is charged for it
    StepFailure    a step ends its task as `partial` or `failed`

Any other exception is a fault, which is retried or left to the sweep.
"""

from collections.abc import Iterable, Mapping

from pipeline_core.protocol import limits

NOT_ACCEPTED = "not_accepted"  # the code of a call whose answer was rejected


class Rejection(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        headers: Mapping[str, str] | None = None,
        details: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = dict(headers or {})
        self.body = {**(details or {}), "error": message, "code": code}


def bad_request(code: str, message: str) -> Rejection:
    return Rejection(400, code, message)


def unavailable(code: str, message: str, retry_after: int) -> Rejection:
    return Rejection(503, code, message, headers={"Retry-After": str(retry_after)})


class StepFailure(Exception):
    """`code` is safe to log and to keep in the ledger. The message may quote a caller's data."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def one_line(text: str, length: int = limits.ERROR_LENGTH) -> str:
    """Make someone else's text short and printable."""
    printable = "".join(c if c.isprintable() else " " for c in text[: length * 4])
    line = " ".join(printable.split())
    return line if len(line) <= length else line[: length - 1] + "…"


def quoted(text: str) -> str:
    return f'"{one_line(text, 80)}"'


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    import difflib  # only a mistake needs it

    matches = difflib.get_close_matches(word[:80].lower(), choices, n=1)
    return f' Did you mean "{matches[0]}"?' if matches else ""
