"""Trace: turns an execution log into steps and a suggested score."""

import operator
import re
import uuid
from functools import reduce
from typing import Literal

from pydantic import Field
from pydantic_core import from_json

from .stand_in import Input, Json, StandIn, js_number, now

ZERO_ADDRESS = "0x" + "0" * 40
JSON_FORMATS = {"json", "langchain", "openai", "opentelemetry"}
PENALTY_PER_ERROR = 25

_LINE = re.compile(r"\s*\[(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)[^\]]*\]\s*(\S+)")
_NUMBER = r"(\d{1,15}(?:\.\d{1,18})?)"
_MEASURES = {
    "duration_ms": re.compile(rf"{_NUMBER} ?ms\b"),
    "tokens_used": re.compile(rf"Tokens: ?{_NUMBER}", re.IGNORECASE),
    "cost_usdc": re.compile(rf"USDC: ?{_NUMBER}", re.IGNORECASE),
}
_FAILED = re.compile(r"\b(error|failed)\b", re.IGNORECASE)


class _Log(Input):
    log: str = Field(pattern=r"\S")
    format: Literal["auto", "plaintext", "json", "opentelemetry", "langchain", "openai"] = "auto"
    session_id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    agent_id: str = ZERO_ADDRESS


class Trace(StandIn):
    id = "trace"
    path = "/entrypoints/trace/invoke"
    price = 10_000

    def work(self, payload: object) -> Json:
        given = _Log.model_validate(payload)
        is_json = given.format in JSON_FORMATS or given.log.lstrip().startswith(("{", "[{"))
        try:
            records = _json_records(given.log) if is_json else _text_records(given.log)
        except ValueError as unreadable:
            # Reported inside an "ok" envelope, and charged.
            error = f"JSON Parse error: {unreadable}"
            return _report(given, [], [error], score=0) | {"error": error}
        steps = [_step(index, record) for index, record in enumerate(records, start=1)]
        errors = [step["error"] for step in steps if step["error"]]
        return _report(given, steps, errors, score=max(0, 100 - PENALTY_PER_ERROR * len(errors)))


def _text_records(log: str) -> list[Json]:
    return [
        {
            "timestamp": f"{start[1]}T{start[2]}Z",
            "action": start[3],
            "status": "error" if _FAILED.search(line) else "ok",
            **{name: found[1] for name, rule in _MEASURES.items() if (found := rule.search(line))},
        }
        for line in log.splitlines()
        if (start := _LINE.match(line))
    ]


def _json_records(log: str) -> list[Json]:
    parsed = from_json(log)
    entries = parsed if isinstance(parsed, list) else [parsed]
    records = [entry.get("kwargs", entry) for entry in entries if isinstance(entry, dict)]
    return [record for record in records if isinstance(record, dict)]


def _step(index: int, record: Json) -> Json:
    failed = record.get("status") in ("error", "failed")
    return {
        "index": index,
        "timestamp": str(record.get("timestamp", "")),
        "action": str(record.get("action", "unknown")),
        "status": "error" if failed else "ok",
        **{name: js_number(record.get(name)) for name in _MEASURES},
        "endpoint": None,
        "error": "step failed" if failed else None,
    }


def _report(given: _Log, steps: list[Json], errors: list[str], score: int) -> Json:
    def total(measure: str) -> float:
        # Not sum(), which from Python 3.12 corrects the rounding errors that Trace passes on.
        return js_number(reduce(operator.add, (step[measure] for step in steps), 0))

    return {
        "session_id": given.session_id,
        "agent_id": given.agent_id,
        "steps": steps,
        "summary": {
            "total_steps": len(steps),
            "total_duration_ms": total("duration_ms"),
            "total_tokens": total("tokens_used"),
            "total_cost_usdc": total("cost_usdc"),
            "errors": errors,
            "retries": 0,
            "status": "failed" if errors else "completed",
        },
        "forge_ready": {
            "can_submit": bool(steps),
            "suggested_score": score,
            "suggested_tag1": "x402_execution",
            "suggested_tag2": "execution_failed" if errors else "execution_success",
        },
        "processed_at": now(),
    }
