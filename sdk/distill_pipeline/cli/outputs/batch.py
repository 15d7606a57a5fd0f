"""A batch as lines: how far it has come, what it cost, and which of its rows failed."""

from collections.abc import Callable, Iterator, Sequence
from time import monotonic

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from distill_pipeline.cli.inputs.sheet import Sheet
from distill_pipeline.cli.outputs.lines import line
from distill_pipeline.models import Status
from pipeline_core.protocol.networks import usdc

_SHOWN_FAILURES = 5
_LINES_IN_A_PIPE = 10


class RowProgress:
    """Like `Progress`, for a task that has rows in place of steps."""

    def __init__(self, is_terminal: bool, clock: Callable[[], float] = monotonic) -> None:
        self._is_terminal, self._clock = is_terminal, clock
        self._spinner = Spinner("dots", style="cyan")
        self._first: tuple[float, int] | None = None
        self._told = 0

    def live(self, status: Status) -> RenderableType:
        self._spinner.update(text=self._line(status))
        return Group() if status.ended else Padding.indent(self._spinner, 2)

    def newly_ended(self, status: Status) -> Iterator[Text]:
        if status.rows and not (self._is_terminal or status.ended):
            reached = _done(status) * _LINES_IN_A_PIPE // status.rows.total
            if reached > self._told:
                self._told = reached
                yield line("  ") + self._line(status)

    def unfinished(self, status: Status) -> Iterator[Text]:
        yield line("  ") + self._line(status)

    def _line(self, status: Status) -> Text:
        if (rows := status.rows) is None:
            return line()
        words = [f"{_done(status):,}/{rows.total:,} rows"]
        words += [f"{rows.failed:,} failed"] if rows.failed else []
        words += [f"{rows.not_run:,} not run"] if status.ended and rows.not_run else []
        words += [f"{usdc(status.spent or 0)} USDC spent"]
        if not status.ended and (left := self._seconds_left(_done(status), rows.total)):
            words += [f"about {_time(left)} left"]
        return line(", ".join(words))

    def _seconds_left(self, done: int, total: int) -> float | None:
        """Timed from the first rows to end, since those that are reused all end at once."""
        if not done:
            return None
        since, before = self._first = self._first or (self._clock(), done)
        return (self._clock() - since) / (done - before) * (total - done) if done > before else None


def failures(errors: Sequence[tuple[int, str]], sheet: Sheet | None) -> Iterator[Text]:
    for index, error in errors[:_SHOWN_FAILURES]:
        yield line((f"  {place_of(index, sheet)}  ", "cyan"), error)
    if errors[_SHOWN_FAILURES:]:
        yield line(("  and more", "dim"))


def place_of(index: int, sheet: Sheet | None) -> str:
    """As the person would look for it in their file."""
    return f"line {sheet.table.rows[index].line}" if sheet and sheet.table else f"row {index + 1}"


def _done(status: Status) -> int:
    return status.rows.completed + status.rows.failed if status.rows else 0


def _time(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
