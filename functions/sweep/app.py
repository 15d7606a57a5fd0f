"""Runs each minute, to finish what dead processes left and to erase expired data."""

from pipeline_core.bootstrap import Parts

sweep = Parts().sweep


def handler(_event: object, _context: object) -> None:
    sweep(sweep.clock.now())
