"""Asks the chain about a caller's payment whose settlement gave no clear answer."""

from pipeline_core.bootstrap import Parts
from pipeline_core.runs.strands import State

confirm_charge = Parts().confirm_charge


def handler(event: State, _context: object) -> State:
    return confirm_charge(event["task_id"])
