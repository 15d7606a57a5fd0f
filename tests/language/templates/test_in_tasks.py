"""Templates in whole paid tasks."""

import pytest

from pipeline_core.language.templates import syntax
from tests.harness.workflows import flow, states, step


def test_step_waits_for_a_step_that_only_its_filter_names(world):
    world.a.work = lambda _: {"rows": [{"p": "5"}, {"p": "N/A"}, {"p": "20"}]}
    world.b.work = lambda _: {"cap": 10}
    world.c.work = lambda given: given
    last = step("c", when="{{ !a.flagged }}", input={"p": "{{ a.rows[?p > b.cap].p }}"})
    status = world.run(flow(step("a"), step("b"), last, output="{{ c.p }}"))

    assert (status["status"], status["final_output"]) == ("completed", ["20"])


@pytest.mark.parametrize("place", ["when", "input"])
def test_stored_template_that_is_now_refused_fails_its_step_unpaid(world, monkeypatch, place):
    template = "{{ !a.x == 'y' }}"
    later = step("b", **{place: template if place == "when" else {"x": template}})
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(syntax, "_REGROUPED", {})
        task_id = world.submit(flow(step("a"), later, output=template))
    world.work()

    status = world.status(task_id)
    assert states(status) == {"a": "completed", "b": "failed"}
    assert (status["error_code"], world.b.authorizations) == ("invalid_template", [])
    assert status["final_output"] is None
