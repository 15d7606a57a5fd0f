"""Which of an ended task's calls need not be bought again by the task that resumes it.

A call is carried over at the sale, and left out of the price, if its step and all that the step
waits for are as they were. That is decided without reading the payload. Any other call is priced,
and reused when its turn comes if its input turns out to be the same.
"""

from collections.abc import Collection

from pipeline_core.language.plan import ancestors_of
from pipeline_core.language.registry import read_entries, write_entries
from pipeline_core.language.script import Script
from pipeline_core.runs.model.call import Call
from pipeline_core.runs.model.run import RunState


def carry_over(
    old: Script, run: RunState, new: Script, redo: Collection[str] = ()
) -> dict[str, Call]:
    """The new task's finished calls, by their keys in the old. `new.steps` is told of them."""
    if old.start != new.start:
        return {}
    places = {step.id: index for index, step in enumerate(old.steps)}
    entries = read_entries(write_entries(new.agents))  # as they would be kept
    alike = {a for a in entries if a in old.agents and entries[a].inputs == old.agents[a].inputs}
    carried: dict[str, Call] = {}
    settled: set[str] = set()  # steps that will give just what they gave
    for index, step in enumerate(new.steps):
        was, before = places.get(step.id), _ancestors(new, index)
        if was is None or not settled.issuperset(before) or before != _ancestors(old, was):
            continue
        if step.id in redo or new.wording(index) != old.wording(was):
            continue
        progress = run.steps[was]
        choices = [new.choice_wording(index, n) for n in range(len(step.choices))]
        old_choices = [old.choice_wording(was, n) for n in range(len(old.steps[was].choices))]
        if progress.items is not None:
            step.max_items = min(step.slots, progress.items)
            step.carried += sum(item < step.slots for item in progress.skipped or ())
        for call in run.calls_of(was):
            wording = old_choices[call.choice]
            fits = call.agent in alike and wording in choices and (call.item or 0) < step.slots
            if call.status == "completed" and fits:
                step.carried += 1
                carried[call.key] = Call(
                    step=index,
                    item=call.item,
                    choice=choices.index(wording),
                    agent=call.agent,
                    status="completed",
                    reused=True,
                    duration_ms=0,
                    output_size=call.output_size,
                )
        whole = progress.status == "completed" and step.carried == step.slots
        if whole or progress.status == "skipped":
            settled.add(step.id)
    return carried


def _ancestors(script: Script, index: int) -> list[str]:
    return [script.steps[earlier].id for earlier in ancestors_of(script.steps, index)]
