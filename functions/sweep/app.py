"""Runs each minute, to finish what dead processes left and to erase expired data."""

from typing import Any

from pipeline_core.bootstrap import Parts

sweep = Parts().sweep


def handler(event: dict[str, Any], _context: object) -> None:
    sweep(sweep.clock.now(), event.get("detail", {}).get("shard", 0))
