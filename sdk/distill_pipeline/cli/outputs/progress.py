"""A task's steps as lines: those that have ended, and those that run side by side or wait."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from distill_pipeline.cli.outputs.lines import COLOURS, line
from distill_pipeline.cli.outputs.receipts import payments_of, total
from distill_pipeline.models import Call, Status, Step, Transfer

_MARKS = {"completed": "✓", "failed": "✗"}
_NO_OUTPUT = ("failed", "rejected")
_SHOWN_FAILURES = 3  # of one step's calls


@dataclass(frozen=True)
class _Row:
    label: Text
    step: Step | None  # None until it begins

    @property
    def ended(self) -> bool:
        return self.step is not None and self.step.status in (*_MARKS, "skipped")


class Progress:
    """Given each status in turn, it tells of each step's end once."""

    def __init__(self) -> None:
        self._told: set[int] = set()
        self._spinners: dict[int, Spinner] = {}  # kept, since each times its own animation

    def newly_ended(self, status: Status) -> Iterator[Text]:
        for index, row in enumerate(_rows(status)):
            if row.step and row.ended and index not in self._told:
                self._told.add(index)
                yield _ending(row.label, row.step)
                if status.step_ids:  # a list's one failure is the task's
                    yield from _setbacks(row.step)

    def live(self, status: Status) -> RenderableType:
        shown: list[RenderableType] = []
        if status.status == "queued":
            state = "confirming the payment" if status.payment.status == "pending" else "queued"
            shown.append(self._spin(-1, line((state, "cyan"))))
        for index, row in enumerate(_rows(status)):
            if row.step is None:
                shown.append(_idle(row, "waiting"))
            elif not row.ended:
                shown.append(self._spin(index, row.label + line((_doing(row.step), "cyan"))))
        return Group() if status.ended else Padding.indent(Group(*shown), 2)

    def unfinished(self, status: Status) -> Iterator[Text]:
        for row in _rows(status):
            if not row.ended:
                state = _doing(row.step) if row.step else "waiting"
                yield line("  ") + _idle(row, "not run" if status.ended and not row.step else state)

    def _spin(self, index: int, text: Text) -> Spinner:
        spinner = self._spinners.setdefault(index, Spinner("dots", style="cyan"))
        spinner.update(text=text)
        return spinner


def _rows(status: Status) -> list[_Row]:
    agents, ids = status.pipeline, status.step_ids
    width = max(map(len, agents), default=0)
    if not ids:  # a list, whose steps begin in order
        begun = dict(enumerate(status.steps))
        return [_Row(line((f"{a:{width}}  ", "bold")), begun.get(i)) for i, a in enumerate(agents)]
    # A step with fallbacks goes by the agent that it tried last.
    by_id, id_width = {step.id: step for step in status.steps}, max(map(len, ids))
    return [
        _Row(line((f"{name:{id_width}}  ", "bold"), f"{agent:{width}}  "), by_id.get(name))
        for name, agent in zip(ids, agents, strict=True)
    ]


def _idle(row: _Row, state: str) -> Text:
    return line((f"· {row.label.plain}{state}", "dim"))


def _doing(step: Step) -> str:
    if step.status != "running":  # a word that is newer than this command
        return step.status
    if step.items is None:
        failed = [call.agent for call in step.calls if call.status in _NO_OUTPUT]
        return f"running, as {', '.join(failed)} failed" if failed else "running"
    states = [call.status for call in _last_tries(step)]
    failed_items = sum(state in _NO_OUTPUT for state in states)
    failures = f", {failed_items} failed" if failed_items else ""
    return f"running  {len(states) - states.count('running')}/{_due(step)}{failures}"


def _ending(label: Text, step: Step) -> Text:
    if step.status == "skipped":
        return line((f"  - {label.plain}skipped", "dim"))
    colour = COLOURS[step.status]
    outcome = line((f"{'reused' if step.reused else step.status:9}", colour))
    outcome += line(f"  {(step.duration_ms or 0) / 1000:5.2f} s  ", _cost(step))
    if step.items is not None:
        done = sum(call.status == "completed" for call in step.calls)
        outcome += line(f"  {done}/{_due(step)}")
    if step.skipped_items:
        outcome += line(f", {len(step.skipped_items)} skipped")
    if not step.reused and (reused := sum(call.reused for call in step.calls)):
        outcome += line(f", {reused} reused")
    return line((f"  {_MARKS[step.status]} ", colour)) + label + outcome


def _cost(step: Step) -> str:
    payments = payments_of(step)
    return ", ".join(new_words(payments)) or total(payments)


def new_words(transfers: Iterable[Transfer | None]) -> list[str]:
    """What these say about money that this command can't add up."""
    return sorted({one.status for one in transfers if one} - {"pending", "paid", "unpaid"})


def _setbacks(step: Step) -> Iterator[Text]:
    """Why a step, an item or a fallback's earlier try failed."""
    reasons = [
        f"{call.agent}{'' if call.item is None else f', item {call.item}'}: {call.error}"
        for call in step.calls
        if call.status in _NO_OUTPUT
    ]
    if step.error and not reasons:
        reasons = [step.error]
    for reason in reasons[:_SHOWN_FAILURES]:
        yield line((f"      {reason}", "dim"))
    if more := reasons[_SHOWN_FAILURES:]:
        yield line((f"      and {len(more)} more, which --json shows", "dim"))


def _due(step: Step) -> int:
    return (step.items or 0) - len(step.skipped_items)


def _last_tries(step: Step) -> list[Call]:
    return list({call.item: call for call in step.calls}.values())
