"""Buying a batch and reading its rows through the MCP tools."""

import json

import pytest

from pipeline_core.protocol.limits import TOOL_RESULT_LENGTH
from tests.harness.assistant import Assistant
from tests.harness.batches import ROW, WORKFLOW_FEE, batch, numbered


@pytest.fixture
def assistant(world):
    return Assistant(world)


def test_run_gives_a_batchs_rows_and_a_resume_the_rest(assistant, world):
    loosely = batch(rows=json.dumps(numbered(0, 1)), budget=str(WORKFLOW_FEE + ROW))
    first = assistant.buy("run", loosely).json
    assert [row["status"] for row in first["results"]] == ["completed", "not_run"]
    assert (first["rows"]["not_run"], first["spent"]) == (1, WORKFLOW_FEE + ROW)
    assert "resume" in first["next"]

    rest = assistant.buy("run", {"resume": first["task_id"]}).json
    assert [row["output"] for row in rest["results"]] == numbered(0, 1)
    assert world.spent == 2 * (WORKFLOW_FEE + ROW)


def test_long_rows_come_a_page_at_a_time_and_a_huge_one_by_its_pointer(assistant):
    half, huge = TOOL_RESULT_LENGTH // 2, "z" * TOOL_RESULT_LENGTH
    first = assistant.buy("run", batch(rows=numbered("x" * half, "y" * half, huge))).json

    def status(**more):
        return assistant.call("status", {"task_id": first["task_id"], **more})

    second = status(first_row=first["next_row"]).json
    assert [[row["index"] for row in one["results"]] for one in (first, second)] == [[0], [1, 2]]
    assert ("next_row" in second, "/rows/2/output" in second["results"][1]["next"]) == (False, True)
    pieces = [status(pointer="/rows/2/output", offset=at) for at in (0, TOOL_RESULT_LENGTH)]
    assert json.loads("".join(piece.texts[1] for piece in pieces)) == {"n": huge}
    assert status(pointer="/rows/0/steps/a/status").texts[1] == '"completed"'
    assert status(pointer="/rows/total").texts[1] == "3"
    assert "The batch has 3" in status(first_row=3).json["error"]
