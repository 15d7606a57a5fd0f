"""When a call counts as bought already, and what a workflow may not send."""

import pytest

from pipeline_core.planning.reuse import digest
from pipeline_core.protocol.rawjson import Json
from tests.unit.workflows import flow, step


def test_a_calls_digest_follows_its_values_and_not_their_key_order():
    one, reordered, other = (
        digest("s", "a", {"n": Json(text)})
        for text in (b'{"x":1,"y":2}', b'{"y":2,"x":1}', b'{"x":1,"y":3}')
    )
    assert one == reordered != other


@pytest.mark.parametrize(
    ("sent", "refused"),
    [
        ("payload.source", True),
        ("payload.source.deeper", True),
        ("payload.request", True),
        ("payload.other", False),
        ("a.clean", False),
    ],
)
def test_what_was_wired_into_a_replacing_step_cannot_be_sent_raw_after_it(world, sent, refused):
    world.add_seller("a", replaces={"request": "/clean"})
    body = flow(
        step("a", input={"request": "{{ payload.source }}"}),
        step("b", input={"n": f"{{{{ {sent} }}}}"}),
        payload={"source": {"deeper": 1}, "request": 2, "other": 3},
    )
    answer = world.post(body)
    assert (answer.status, "reaches the raw" in answer.json["error"]) == (
        (400, True) if refused else (402, False)
    )
