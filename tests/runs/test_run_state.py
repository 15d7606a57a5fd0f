"""What a run says of its own steps."""

import pytest

from pipeline_core.runs.model.call import Call
from pipeline_core.runs.model.run import Progress, RunState


def call(**fields):
    return Call(**{"step": 0, "agent": "a"} | fields)


def run(*calls):
    return RunState(steps=[Progress(agent="first")], calls={made.key: made for made in calls})


def test_a_step_goes_by_the_last_agent_tried_and_a_fan_out_by_its_first():
    assert run().agent_of(0) == "first"
    assert run(call(choice=1, agent="second"), call()).agent_of(0) == "second"

    fan_out = run(call(item=1), call(item=0, choice=1), call(item=0))
    assert fan_out.agent_of(0) == "first"
    assert [made.key for made in fan_out.calls_of(0)] == ["0-0", "0-0-f1", "0-1"]


@pytest.mark.parametrize(
    ("started", "ended", "ms"), [(10, 12.5, 2500), (10, 9, 0), (10, None, 0), (None, 10, 0)]
)
def test_a_step_lasts_from_its_start_to_its_end(started, ended, ms):
    assert Progress(agent="a", started_at=started, ended_at=ended).duration_ms == ms
