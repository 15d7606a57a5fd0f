"""What the batches that a request resumes have already done with its rows."""

from pipeline_core.batches.rows import Row, row_id
from pipeline_core.batches.source import Source
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.request import InvokeRequest


def tie_to_earlier(rows: list[Row], line: list[Source], request: InvokeRequest) -> None:
    """Give each row the tasks that it has had in those batches."""
    by_value = {rawjson.canonical(row.fields): row for row in rows if row.has_a_turn}
    for old in line:
        alike = is_alike(old, request)
        for index, was in enumerate(old.all_rows()):
            if was.has_a_turn and (row := by_value.get(rawjson.canonical(was.fields))):
                own = [row_id(old.batch.id, index)] if index < old.counts.cursor else []
                row.earlier = list(dict.fromkeys([*row.earlier, *was.earlier, *own]))
                if alike:
                    row.done_if = list(dict.fromkeys([*row.done_if, *was.done_if, *own]))


def most_left(first: Source, line: list[Source], request: InvokeRequest) -> int:
    """How many of the first batch's rows may still have to run."""
    same = (old for old in line if old.terms.rows_hash == first.terms.rows_hash)
    done = (old.counts.completed - old.counts.unanswered for old in same if is_alike(old, request))
    return first.counts.total - max(done, default=0)


def is_alike(old: Source, request: InvokeRequest) -> bool:
    """Whether a row that it completed is what this request would make of that row."""
    contents, plan = old.runner.contents, old.batch.plan
    before = contents.json(plan.wiring), rawjson.canonical(contents.json(plan.payload))
    return before == (request.wiring, rawjson.canonical(request.payload)) and not request.redo
