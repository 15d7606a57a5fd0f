"""The operator's commands, with a world in place of the stack that they would look up."""

import json

from distill_pipeline.operator import deployment
from pipeline_core.money.chain.chain import Arrivals
from tests.harness.command import in_this_process


def open_command(world, monkeypatch, capsys):
    class Deployment(deployment.Deployment):
        parts = selling = property(lambda _: world.parts)
        settings = property(lambda _: world.parts.settings)

    monkeypatch.setattr(deployment, "Deployment", Deployment)
    monkeypatch.setenv("PIPELINE_STACK", "world")
    monkeypatch.delenv("PIPELINE_URL", raising=False)
    world.token.transfers_to = lambda _, since, seconds: Arrivals([], since, since + seconds)
    return in_this_process(monkeypatch, capsys)


def reported(ran):
    assert (ran.code, ran.err) == (0, ""), ran.err
    return json.loads(ran.out)
