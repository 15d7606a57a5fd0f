"""The `pipeline` command: as a process of its own or, far more cheaply, in this one."""

import io
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import boto3
import botocore.session
import pytest

from distill_pipeline.cli import main
from pipeline_core.infra import aws

PIPELINE = Path(sys.executable).with_name("pipeline")
PROJECT = Path(__file__).parents[2]

_loader = cache(botocore.session.create_loader)  # or each command reads AWS's models again


@dataclass
class Ran:
    code: int
    out: str
    err: str


def in_this_process(monkeypatch, capsys):
    """Its AWS clients are made from the test's environment, and no other test inherits them."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["pipeline", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code, *capsys.readouterr())

    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    monkeypatch.setattr(botocore.session, "create_loader", _loader)
    for name in ("_client", "_secrets"):
        monkeypatch.setattr(aws, name, cache(getattr(aws, name).__wrapped__))
    return run


@contextmanager
def started(*arguments, **options):
    process = subprocess.Popen(
        [PIPELINE, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_hear_signals,
        **options,
    )
    with process:
        try:
            yield process
        finally:
            process.terminate()


def _hear_signals():
    # Tests that run in the background or under nohup would pass on their deafness.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
