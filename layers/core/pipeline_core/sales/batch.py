"""Quoting a batch: its rows' worst cases, its budget, and the mistakes that cost nothing."""

import difflib
import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from pipeline_core.batches.recipe import Recipe
from pipeline_core.batches.rows import (
    MOST_CHECKED,
    PIECE_ROWS,
    Row,
    piece_key,
    pieces,
    row_id,
    with_equals_marked,
    worst_cases,
)
from pipeline_core.batches.source import Source
from pipeline_core.infra.settings import Settings
from pipeline_core.infra.stored import Blob
from pipeline_core.language.compiler import Counts
from pipeline_core.language.expressions import compile_output
from pipeline_core.language.plan import Batch
from pipeline_core.language.script import Script
from pipeline_core.money.hold import Fees
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.errors import Rejection, bad_request, one_line, quoted
from pipeline_core.protocol.networks import usdc
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.runs.model.run import RowCounts
from pipeline_core.sales.pricing import Price
from pipeline_core.sales.resume import Resumption

_DAY = 24 * 3600
_LONGEST_LINE = 13 * _DAY  # the bucket and the table drop what is older than 14


@dataclass(frozen=True)
class BatchQuote:
    recipe: Recipe
    rows: list[Row]
    row_price: int = 0  # the worst case of its dearest row
    worst_case: int = 0  # of the whole batch, with its fee
    cost: int = 0  # how much of that the agents may take
    warnings: list[str] = field(default_factory=list)
    resumes: list[Source] = field(default_factory=list)

    def price(self, request: InvokeRequest, settings: Settings) -> Price:
        least = settings.workflow_fee + self.row_price
        if request.budget is not None and request.budget < min(least, self.worst_case):
            raise bad_request(
                "budget_too_low",
                f"budget is {_both(request.budget)}, and one row may cost {_both(self.row_price)} "
                f"besides the batch's fee of {usdc(settings.workflow_fee)}. Raise it to at least "
                f"{_both(least)}.",
            )
        charge = self.worst_case if request.budget is None else min(self.worst_case, request.budget)
        if charge > settings.max_batch_cost:
            raise bad_request(
                "cost_cap_exceeded",
                f"The batch may cost {_both(charge)}, and the limit is "
                f"{_both(settings.max_batch_cost)}. Set a budget of that or less.",
            )
        fees = Fees(task=settings.workflow_fee, call=0)
        return Price(charge, min(self.cost, charge - fees.task), fees, self.recipe.edition)

    def first_scripts(self, count: int) -> list[tuple[int, Script]]:
        """Of the rows that will run, with their indexes."""
        running = ((index, row) for index, row in enumerate(self.rows) if row.has_a_turn)
        return [(i, self.recipe.script_for(row.fields)) for i, row in islice(running, count)]

    def admitted(self, request: InvokeRequest, settings: Settings) -> "BatchQuote":
        """A resume's rows are checked only for its payer, and its price is fixed by then."""
        quote = _checked(self, settings)
        _tie_to_earlier(quote, request)
        return quote

    def terms(self, request: InvokeRequest, keep: Callable[[Json], Blob], now: float) -> Batch:
        recipe = self.recipe
        output = recipe.script.workflow.output
        return Batch(
            steps=recipe.script.steps,
            output=keep(output) if output else None,
            inputs=keep(recipe.inputs) if recipe.inputs else None,
            concurrency=request.concurrency,
            max_failures=request.max_failures,
            most_cost=recipe.most_cost,
            row_price=self.row_price,
            rows_hash=hashlib.sha256(rawjson.dump([row.fields for row in self.rows])).hexdigest(),
            resumes=bool(self.resumes),
            first_sold_at=min((old.terms.first_sold_at for old in self.resumes), default=now),
        )

    def lifetime(self, request: InvokeRequest, now: float) -> int:
        """Raises `Rejection` if the rows that it would show are about to go."""
        began = min((old.terms.first_sold_at for old in self.resumes), default=now)
        if (left := int(began + _LONGEST_LINE - now)) < _DAY:
            message = "That batch began over 12 days ago. Send the rows that are left as a new one."
            raise Rejection(409, "too_old_to_resume", message)
        return min(request.keep_seconds or limits.BATCH_KEEP_SECONDS, left)

    @property
    def counts(self) -> RowCounts:
        failed = sum(row.copies for row in self.rows if row.error)
        return RowCounts(total=len(self.rows), failed=failed)

    def pieces(self, batch_id: str) -> list[tuple[Blob, Json]]:
        return [
            (Blob(size=len(piece), key=piece_key(batch_id, number)), piece)
            for number, piece in enumerate(pieces(self.rows))
        ]


def one_item_each(request: InvokeRequest) -> Counts:
    """To compile with, since each row has arrays of its own."""
    steps = request.workflow.steps if request.workflow else []
    return {step.for_each: 1 for step in steps if step.for_each}


def quote_batch(
    request: InvokeRequest,
    script: Script,
    one_row: Price,
    inputs: Json | None,
    resumption: Resumption | None,
    settings: Settings,
) -> BatchQuote:
    if resumption and not (resumption.of_a_batch and request.workflow):
        problem = "A batch needs a workflow" if resumption.of_a_batch else "That task had no rows"
        raise bad_request("invalid_request", f"{problem}, so it can't be resumed like this.")
    waits = one_row.fees.waits if one_row.fees else None
    fees = Fees(task=settings.run_fee, call=settings.call_fee, waits=waits)
    recipe = Recipe(script, inputs, one_row.edition, fees, settings.max_workflow_cost)
    if resumption:
        return _quote_the_rest(request, recipe, resumption, settings)
    rows = with_equals_marked(rawjson.children(request.rows) if request.rows else [])
    return _checked(BatchQuote(recipe, rows), settings)


def _quote_the_rest(
    request: InvokeRequest, recipe: Recipe, resumption: Resumption, settings: Settings
) -> BatchQuote:
    """The price comes from counts alone, so that it tells nothing of the old rows or payload."""
    first, *_ = line = [Source(old, resumption.tasks) for old in resumption.line]
    line = [old for old in line if old.runner in resumption.sources()]
    if recipe.edition and not recipe.inputs:  # it is the workflow that was bought before
        recipe = replace(recipe, inputs=first.recipe.inputs)
    values = rawjson.children(request.rows) if request.rows else (r.fields for r in _all(first))
    rows = with_equals_marked(values)
    left, row_price = sum(row.has_a_turn for row in rows), recipe.worst_case(recipe.script)
    if recipe.counts_by_row:
        row_price = max(row_price, first.terms.row_price)
    for old in line if resumption.counts is not None and not request.rows else ():
        counts, same_rows = old.batch.run.rows, old.terms.rows_hash == first.terms.rows_hash
        if counts and same_rows and _is_alike(first, request) and _is_alike(old, request):
            left = min(left, counts.total - counts.completed)
    cost = left * sum(step.ceiling for step in recipe.script.steps)
    whole = settings.workflow_fee + left * row_price
    return BatchQuote(recipe, rows, row_price, whole, cost, resumes=line)


def _checked(quote: BatchQuote, settings: Settings) -> BatchQuote:
    """Mark the rows that are sure to fail. Raises `Rejection` for a mistake of the whole batch."""
    recipe, rows = quote.recipe, quote.rows
    if recipe.counts_by_row and len(rows) > MOST_CHECKED:
        message = f'With over {MOST_CHECKED:,} rows, each for_each needs "max_items". Add it.'
        raise bad_request("max_items_required", message)
    costs: list[int] = []

    def price(fields: Json) -> int:
        script = recipe.script_for(fields)
        costs.append(sum(step.ceiling for step in script.steps))
        return recipe.worst_case(script)

    prices = worst_cases(rows, price)
    warnings = list(_missing_columns(recipe, rows, fatal=not any(prices.values())))
    if not any(prices.values()):
        message = f"No row can run. For the first: {rows[0].error}"
        raise Rejection(400, rows[0].error_code or "invalid_rows", message)
    if failing := [index for index, row in enumerate(rows) if row.error]:
        count = sum(rows[index].copies for index in failing)
        warnings.append(
            f"{count:,} of the {len(rows):,} rows will fail, and cost nothing. The first is "
            f"rows[{failing[0]}]: {rows[failing[0]].error}"
        )
    cost = sum(costs) + (len(prices) - len(costs)) * max(costs)
    whole = settings.workflow_fee + sum(prices.values())
    return replace(
        quote, row_price=max(prices.values()), worst_case=whole, cost=cost, warnings=warnings
    )


def _tie_to_earlier(quote: BatchQuote, request: InvokeRequest) -> None:
    """Give each row the tasks that it has had in the batches that this one resumes."""
    rows = {rawjson.canonical(row.fields): row for row in quote.rows if row.has_a_turn}
    for old in quote.resumes:
        alike, reached = (
            _is_alike(old, request),
            old.batch.run.rows.cursor if old.batch.run.rows else 0,
        )
        for index, was in enumerate(_all(old)):
            if was.has_a_turn and (row := rows.get(rawjson.canonical(was.fields))):
                own = [row_id(old.batch.id, index)] if index < reached else []
                row.earlier = list(dict.fromkeys([*row.earlier, *was.earlier, *own]))
                if alike:
                    row.done_if = list(dict.fromkeys([*row.done_if, *was.done_if, *own]))


def _all(old: Source) -> Iterator[Row]:
    total = old.batch.run.rows.total if old.batch.run.rows else 0
    for number in range(-(-total // PIECE_ROWS)):
        yield from old.piece(number)


def _is_alike(old: Source, request: InvokeRequest) -> bool:
    """Whether a row that it completed is what this request would make of that row."""
    contents, plan = old.runner.contents, old.batch.plan
    before = contents.json(plan.wiring), rawjson.canonical(contents.json(plan.payload))
    return before == (request.wiring, rawjson.canonical(request.payload)) and not request.redo


def _missing_columns(recipe: Recipe, rows: list[Row], *, fatal: bool) -> Iterator[str]:
    """Warnings of what the workflow reads and no row has. A near miss is a mistake."""
    script = recipe.script
    columns = dict.fromkeys(name for row in rows for name in row.fields.fields)
    for name in _columns_read(recipe):
        if name in columns or name in script.start.payload.fields:
            continue
        near = [column for column in columns if _loosely(column) == _loosely(name)]
        problem = f"The workflow reads the column {quoted(name)}, and no row has it."
        if near or fatal:
            loose = {_loosely(column): column for column in columns}
            close = near or [loose[c] for c in difflib.get_close_matches(_loosely(name), loose, 1)]
            hint = f"The nearest is {quoted(close[0])}" if close else "The rows have "
            hint += "" if close else one_line(", ".join(map(quoted, columns)), 200)
            hint += ", which differs in letter case or spacing" if near else ""
            raise bad_request("missing_column", f"{problem} {hint}. Rename one of them.")
        yield problem


def _columns_read(recipe: Recipe) -> list[str]:
    """A private workflow's are those that its inputs require."""
    script = recipe.script
    if recipe.edition and not recipe.edition.public:
        required = rawjson.find(recipe.inputs, ["required"])
        return [rawjson.text_of(name) or "" for name in rawjson.children(required or Json(b"[]"))]
    steps = [script.compiled(index) for index in range(len(script.steps))]
    # What an input needs comes before what only a condition asks about.
    paths = [
        path for step in steps for path in step.paths(t for t in step.all if t not in step.opening)
    ]
    paths += (path for step in steps for path in step.paths(step.opening))
    if script.workflow.output:
        paths += sorted(compile_output(script.workflow.output, script.names).references)
    return list(dict.fromkeys(path[1] for path in paths if path[0] == "payload" and path[1:]))


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _both(amount: int) -> str:
    return f"{usdc(amount)} USDC ({amount} base units)"
