"""Strands as Step Functions executions, and the state that passes between their functions."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pipeline_core.infra import aws
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger
from pipeline_core.infra.threads import side_by_side
from pipeline_core.runs.model.call import FIRST_STRAND, call_key
from pipeline_core.runs.model.task import Task

State = dict[str, Any]


def next_state(task: Task, strand: str) -> State:
    """What a strand is to do next."""
    if task.run.outcome:
        return {"task_id": task.id, "next": "finish"}
    if not task.run.funded:
        return {"task_id": task.id, "next": "confirm"}
    if (call := task.run.call_on(strand)) is None:
        return done_state(task)
    place = {"index": call.step, "item": call.item, "choice": call.choice or None}
    place["batch"] = True if task.run.rows or task.hold.source else None
    return {"task_id": task.id, "next": "step"} | {k: v for k, v in place.items() if v is not None}


def done_state(task: Task) -> State:
    return {"task_id": task.id, "next": "done"}


def wait_state(task: Task, seconds: float) -> State:
    return {"task_id": task.id, "next": "wait", "seconds": max(1, int(seconds))}


def poll_state(task: Task, strand: str, seconds: float) -> State:
    return next_state(task, strand) | {"next": "poll", "seconds": max(1, math.ceil(seconds))}


def key_in(state: Mapping[str, Any]) -> str:
    return call_key(state["index"], state.get("item"), state.get("choice", 0))


def execution_name(task_id: str, strand: str) -> str:
    return task_id if strand == FIRST_STRAND else f"{task_id}_{strand}"


def read_execution_name(name: str) -> tuple[str, str]:
    task_id, _, strand = name.partition("_")
    return task_id, strand


@part
class Executions:
    state_machine_arn: str  # empty in the state machine's own functions

    def start(self, task: Task, strand: str) -> None:
        """An execution is named after its strand, so starting it again starts nothing."""
        client = aws.stepfunctions()
        with suppress(client.exceptions.ExecutionAlreadyExists):
            client.start_execution(
                stateMachineArn=self.state_machine_arn or task.plan.state_machine,
                name=execution_name(task.id, strand),
                input=json.dumps(next_state(task, strand)),
            )

    def running(self) -> set[str]:
        """Their names, a thousand to a call. The list lags, so absence from it proves nothing."""
        pages = aws.stepfunctions().get_paginator("list_executions")
        return {
            execution["name"]
            for page in pages.paginate(
                stateMachineArn=self.state_machine_arn,
                statusFilter="RUNNING",
                PaginationConfig={"PageSize": 1000},
            )
            for execution in page["executions"]
        }

    def state_of(self, name: str) -> Literal["missing", "running", "over"]:
        client = aws.stepfunctions()
        arn = f"{self.state_machine_arn.replace(':stateMachine:', ':execution:')}:{name}"
        try:
            status = client.describe_execution(executionArn=arn)["status"]
        except client.exceptions.ExecutionDoesNotExist:
            return "missing"
        return "running" if status == "RUNNING" else "over"


def hand_over(task: Task, executions: Executions, after: str | None = None) -> State:
    """`after` is the call that ended. This reads only the run, so a retry can repeat it."""
    start_strands(task, executions, strands_after(task, after))
    ended = task.run.calls.get(after or "")
    if ended and ended.wakes_at:  # it was ended by a stop, whose own strand ends the task
        return done_state(task)
    return next_state(task, ended.strand if ended else FIRST_STRAND)


def strands_after(task: Task, after: str | None) -> list[str]:
    calls = task.run.in_flight
    return [call.strand for call in calls if call.after == after and call.strand == call.key]


def start_strands(task: Task, executions: Executions, strands: list[str]) -> None:
    def start(strand: str) -> None:
        try:
            executions.start(task, strand)
        except Exception:  # noqa: BLE001 - the strands that did start must not fail with it
            logger.exception("Could not start an execution; the sweep will")

    side_by_side(start, strands)
