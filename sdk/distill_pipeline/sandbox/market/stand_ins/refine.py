"""Refine: drops the rows that bots sent, and summarises the rest."""

from collections import Counter
from typing import Any
from wsgiref.types import WSGIApplication

from pydantic_core import to_json
from werkzeug import Request, Response

from .stand_in import Failure, Input, Json, StandIn, js_number

MAX_ROWS = 10_000
MAX_COLUMNS = 20
MAX_BODY_BYTES = 3 * 2**20
MAX_ROWS_OF_A_HUMAN = 5

_TOO_LARGE = {
    "error": "Payload too large",
    "message": "Request body exceeds the 10,000 row limit (~3MB). Send fewer rows per request.",
    "limit": MAX_ROWS,
}


class _Rows(Input):
    data: Any


class Refine(StandIn):
    id = "refine"
    path = "/entrypoints/process/invoke"
    price = 20_000

    def __init__(self, facilitator_url: str, delay: float) -> None:
        super().__init__(facilitator_url, delay)
        self.app = _size_limited(self.app)

    def work(self, payload: object) -> Json:
        rows = _checked(_Rows.model_validate(payload).data)
        sent = Counter(str(row["from"]) for row in rows if "from" in row)
        activity = [sent[str(row["from"])] if "from" in row else 1 for row in rows]
        clean = [row for row, n in zip(rows, activity, strict=True) if n <= MAX_ROWS_OF_A_HUMAN]
        bots = len(rows) - len(clean)
        return {
            "summary": {
                "total_transactions": len(rows),
                "bot_filtered": bots,
                "suspicious": 0,
                "clean_transactions": len(clean),
                "bot_ratio": f"{bots / len(rows):.0%}",
            },
            "warnings": {
                "noAddressColumn": "from" not in rows[0],
                "noAmountColumn": "value" not in rows[0],
                "noTimestampColumn": "timestamp" not in rows[0],
            },
            "features": _features(rows, clean),
            "clean_data": clean,
            "suspicious_data": [],
            "cascade": _cascade(activity),
        }


def _size_limited(app: WSGIApplication) -> WSGIApplication:
    """The one check that Refine makes in front of its paywall."""

    @Request.application
    def limited(request: Request) -> WSGIApplication:
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return Response(to_json(_TOO_LARGE), 413, mimetype="application/json")
        return app

    return limited


def _checked(data: object) -> list[Json]:
    rows = data.get("data") if isinstance(data, dict) else data
    if not isinstance(rows, list):
        raise Failure("Invalid input: expected array or { data: [...] } format")
    if not rows:
        raise Failure("No rows found in input data")
    if len(rows) > MAX_ROWS:
        raise Failure(f"Too many rows. Maximum {MAX_ROWS:,} rows per request.")
    rows = [_flat(row) if isinstance(row, dict) else {"value": row} for row in rows]
    columns = len(rows[0])  # Refine counts no other row's
    if columns > MAX_COLUMNS:
        raise Failure(f"Too many columns: {columns}. Maximum allowed is {MAX_COLUMNS}.")
    if not columns:
        raise Failure("Input rows have no columns.")
    return rows


def _flat(row: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in row.items():
        name = f"{prefix}_{key}" if prefix else key
        flat |= _flat(value, name) if isinstance(value, dict) else {name: value}
    return flat


def _features(rows: list[Json], clean: list[Json]) -> Json:
    volume = sum(js_number(row.get("value")) for row in rows)
    clean_volume = sum(js_number(row.get("value")) for row in clean)
    times = (js_number(row.get("timestamp")) for row in clean)
    hours = Counter(int(time // 3600 % 24) for time in times if time)
    peak = max(hours, key=hours.__getitem__, default=None)
    routes = Counter(
        f"{row['from']!s:.8}→{row['to']!s:.8}" for row in clean if "from" in row and "to" in row
    )
    return {
        "totalVolume": volume,
        "cleanVolume": clean_volume,
        "suspiciousVolume": 0,
        "botVolume": volume - clean_volume,
        "volumeConfidence": f"{clean_volume / (volume or 1):.0%}",
        "uniqueCounterparties": len({str(row["to"]) for row in clean if "to" in row}),
        "avgTransactionSize": js_number(clean_volume / (len(clean) or 1)),
        "peakActivity": "unknown" if peak is None else f"{peak:02}:00-{peak + 1:02}:00 UTC",
        "recurringPatterns": [f"{route} ({n}x)" for route, n in routes.most_common(5) if n > 2],
    }


def _cascade(activity: list[int]) -> Json:
    """The verdict of a model that is switched off. It is a third of a large answer's size."""
    return {
        "enabled": False,
        "ml_threshold": 0.7,
        "scoring_method_counts": {"rule_only": len(activity), "cascade": 0},
        "ml_bot_count": 0,
        "ml_human_count": len(activity),
        "rows": [
            {
                "index": index,
                "rule_score": sent / (sent + 10),
                "ml_score": None,
                "scoring_method": "rule_only",
                "is_bot": False,
            }
            for index, sent in enumerate(activity)
        ],
    }
