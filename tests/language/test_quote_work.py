"""A free quote does its work on a large value once, however many calls would read it."""

from pipeline_core.protocol import rawjson
from tests.harness.workflows import flow, step

WIDE = {f"k{number}": 0 for number in range(200)}
EACH = {"for_each": list(range(20)), "input": {"n": "{{ item }}"}}


def calls_of(monkeypatch, name):
    seen, real = [], getattr(rawjson, name)
    monkeypatch.setattr(rawjson, name, lambda value: seen.append(value) or real(value))
    return seen


def test_a_field_is_withheld_from_the_payload_once(world, monkeypatch):
    world.add_seller("filter", replaces={"k1": "/clean"})
    body = flow(step("f", "filter"), step("a", needs=["f"], **EACH), payload=WIDE)
    written = calls_of(monkeypatch, "dump")
    assert world.quote(body).status == 200
    assert (
        sum(isinstance(value, dict) and "k0" in value and "k1" not in value for value in written)
        == 1
    )


def test_a_fan_outs_outputs_are_compared_with_the_next_ones_items_once(world, monkeypatch):
    after = step("b", for_each="{{ a[].{n: n} }}", max_items=20, input={"n": "{{ item.n }}"})
    body = flow(step("a", **EACH), after, mocks={"a": [WIDE | {"n": n} for n in range(20)]})
    compared = calls_of(monkeypatch, "canonical")
    assert world.quote(body).status == 200
    assert sum(b'"k0"' in value for value in compared) <= 20
