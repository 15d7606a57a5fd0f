"""A task's JSON, wherever it is kept. Each part is fetched when it is first needed, and once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from pipeline_core.infra.blobs import Blobs, blob_for
from pipeline_core.infra.part import part
from pipeline_core.infra.stored import Blob
from pipeline_core.infra.threads import side_by_side
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.rawjson import Json
from pipeline_core.runs.model.call import Result, opening_key
from pipeline_core.runs.model.run import RunState
from pipeline_core.runs.model.task import Task
from pipeline_core.runs.store.results import Results


@dataclass(frozen=True)
class Contents:
    task: Task
    results: Results
    blobs: Blobs
    fetched: dict[str, Json] = field(default_factory=dict)  # by S3 key

    def json(self, blob: Blob) -> Json:
        if blob.key is None:
            return self.blobs.get(blob)
        if blob.key not in self.fetched:
            self.fetched[blob.key] = self.blobs.get(blob)
        return self.fetched[blob.key]

    def results_of(self, keys: Iterable[str]) -> dict[str, Result]:
        return self.results.read(self.task, keys)

    def keep_items(self, step: int, items: Sequence[Json]) -> None:
        """Store a fan-out's items so that each call can read its own, and no other."""
        array = rawjson.dump(list(items))
        blob = self.blobs.put(blob_for(self.task.id, array), array)
        offsets = list(accumulate((len(item) + 1 for item in items), initial=1))
        self.results.write(self.task, opening_key(step), Result(output=blob, offsets=offsets))

    def item(self, step: int, number: int) -> Json | None:
        opening = self.results_of([opening_key(step)]).get(opening_key(step))
        if not (opening and opening.output and opening.offsets):
            return None
        start, following = opening.offsets[number : number + 2]
        return self.blobs.get(opening.output, (start, following - 1))

    def outputs(self, run: RunState, steps: Iterable[int]) -> dict[int, Json]:
        """Of those steps that completed. A fan-out's is an array, with null for a failed item."""
        calls = {
            index: [call for call in run.calls_of(index) if call.status == "completed"]
            for index in steps
            if run.steps[index].status == "completed"
        }
        results = self.results_of(call.key for step in calls.values() for call in step)
        outputs = {}
        for index, completed in calls.items():
            blobs = {call.item: results[call.key].output for call in completed}
            values = {item: self.json(blob) for item, blob in blobs.items() if blob}
            items = run.steps[index].items
            outputs[index] = (
                values[None] if items is None else rawjson.dump([*map(values.get, range(items))])
            )
        return outputs


@part
class ContentStore:
    results: Results
    blobs: Blobs

    def open(self, task: Task) -> Contents:
        return Contents(task, self.results, self.blobs)

    def adopt(self, task: Task, results: Mapping[str, Result]) -> None:
        """Give a task its own copies of another's results."""

        def copy(key: str) -> None:
            result = results[key].model_copy()
            result.output = result.output and self.blobs.copy(result.output, task.id)
            result.answer = result.answer and self.blobs.copy(result.answer, task.id)
            result.input = result.input and self.blobs.copy(result.input, task.id)
            self.results.write(task, key, result)

        side_by_side(copy, list(results))
