"""One request, put together from a file and the options beside it."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distill_pipeline.bodies import Options, Steps
from distill_pipeline.cli.inputs.arguments import name_of, read_document, read_payload, read_steps
from distill_pipeline.cli.inputs.sheet import Sheet, read_sheet, sheet_of
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import did_you_mean, quoted
from pipeline_core.protocol.rawjson import Json

SECRET = "PIPELINE_CALLBACK_SECRET"
PACE = ("budget", "concurrency", "max_failures")  # how far and how fast a batch goes

_NO_OPTIONS = ("idempotency_key", "workflow", "rows")
_OPTIONS = [name for name in Options.__annotations__ if name not in _NO_OPTIONS]
_FIELDS = ["workflow", "pipeline", "payload", "mocks", "rows", *_OPTIONS]


@dataclass(frozen=True)
class Request:
    steps: Steps | None
    payload: Json
    mocks: Json | None
    options: dict[str, Any]  # a file's are its JSON, for the service to check
    metered: bool
    name: str | None = None  # if one was given alone, when it may be a published workflow's
    sheet: Sheet | None = None  # all of a batch's rows, of which `options` may have only the first
    origin: Sequence[object] = ()  # what a batch is known by, even once its files are corrected


def read_request(
    agents: list[str],
    file: str | None,
    payload: str | None,
    settings: list[str],
    mocks: str | None = None,
    metered: bool = False,
    rows: str | None = None,
    first: int | None = None,
    **flags: object,
) -> Request:
    """`flags` are the client's options. Those that are set win over the file's."""
    piped = [source for source in (file, payload, mocks, rows) if source == "-"]
    if len(piped) + sum(setting.partition("=")[2] == "@-" for setting in settings) > 1:
        raise ValueError("Standard input can be read only once, so give - to one option.")
    if agents and file is not None:
        raise ValueError("Give agents or -f FILE, and not both.")
    for agent in agents:
        if agent.lower().endswith((".yaml", ".yml", ".json")):
            raise ValueError(f"To read the steps from a file, use -f {shlex.quote(agent)}")
    body = {} if file is None else _read_body(file)
    options: dict[str, Any] = {name: body[name] for name in _OPTIONS if name in body}
    options |= {name: value for name, value in flags.items() if value is not None}
    if options.get("callback_url"):
        options.setdefault("callback_secret", os.environ.get(SECRET))
    steps = read_steps(agents) or body.get("workflow") or body.get("pipeline")
    if steps is None and "resume" not in options:
        raise ValueError(
            "Name the agents, as in `trace forge`, or give a workflow with -f FILE."
            if file is None
            else f'{name_of(file)} has no "workflow", "steps" or "pipeline".'
        )
    if "resume" in options and settings and payload is None and "payload" not in body:
        raise ValueError(
            "A new payload replaces the task's whole, so --set alone would drop its other fields. "
            "Give them too, with --payload or in -f's file."
        )
    sheet = None if rows is None else read_sheet(rows)
    if sheet is None and "rows" in body:
        sheet = sheet_of(body["rows"], f'{name_of(file or "")}, in "rows",')
    if sheet:
        options["rows"], metered = rawjson.dump(sheet.rows[:first]), True
    elif first is not None:
        raise ValueError("--first is for a batch. Give its rows with --rows FILE.")
    elif "resume" not in options and (stray := [name for name in PACE if name in options]):
        flag = stray[0].replace("_", "-")
        raise ValueError(f"--{flag} is for a batch. Give its rows with --rows FILE.")
    is_list = steps is not None and "workflow" not in body
    return Request(
        _as_workflow(rawjson.dump(steps)) if metered and is_list else steps,
        read_payload(payload, settings, body.get("payload")),
        body.get("mocks") if mocks is None else read_document(mocks),
        options,
        metered=metered or "workflow" in body or "resume" in options,
        name=agents[0] if len(agents) == 1 and steps == agents else None,
        sheet=sheet,
        origin=[_place(file) or steps, sheet and (_place(rows or file) or sheet.rows)],
    )


def _place(source: str | None) -> str | None:
    """None for a pipe, which is known only by what came through it."""
    if source is None or source == "-" or not (path := Path(source).expanduser()).is_file():
        return None
    return str(path.resolve())


def _as_workflow(pipeline: Json) -> Json:
    """Steps with neither `input` nor `needs` wait for all before them, as a list's do."""
    steps, ids = [], {"payload", "item"}
    for number, element in enumerate(rawjson.children(pipeline), start=1):
        if (agent := rawjson.text_of(element)) is None:
            raise ValueError(
                f"--metered takes agents' names, and step {number} is not one. To wire a step, "
                "write a workflow and give it with -f FILE."
            )
        step = {"agent": agent, "route": True}
        name = re.sub(r"\W", "_", agent.strip().lower(), flags=re.ASCII)
        while name in ids:
            name = step["id"] = f"{name}_{number}"
        ids.add(name)
        steps.append(step)
    return rawjson.dump({"steps": steps})


def _read_body(file: str) -> dict[str, Json]:
    """A whole request, or a bare workflow with any of a request's fields beside its steps."""
    subject, fields = name_of(file), dict(read_document(file).fields)
    if "steps" in fields and "workflow" not in fields:
        workflow = {name: fields.pop(name) for name in ("steps", "output") if name in fields}
        fields["workflow"] = rawjson.dump(workflow)
    for name in fields:
        if name in ("steps", "output"):
            raise ValueError(f'{subject} has "{name}" beside "workflow". Move it inside.')
        if name not in _FIELDS:
            hint = did_you_mean(name, [*_FIELDS, "steps", "output"])
            hint = hint or f" A request has: {', '.join(_FIELDS)}."
            raise ValueError(f"{subject} has the unknown field {quoted(name)}.{hint}")
    body = {name: value for name, value in fields.items() if value != b"null"}
    if "workflow" in body and "pipeline" in body:
        raise ValueError(f'{subject} has both "pipeline" and a workflow. Keep one.')
    # The client tells them apart by their shape, and they are priced differently.
    if "workflow" in body and body["workflow"].kind == "array":
        raise ValueError(f'{subject} has a list as its "workflow". Put the list under "steps".')
    if "pipeline" in body and body["pipeline"].kind != "array":
        raise ValueError(f'{subject} must have a list as its "pipeline", such as ["trace"].')
    if "payload" in body and body["payload"].kind != "object":
        raise ValueError(f'{subject} must have an object as its "payload".')
    return body
