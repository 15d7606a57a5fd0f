"""The command is built on the client, and is tested with the same fixtures."""

import pytest

from tests.client.conftest import *  # noqa: F403
from tests.harness.answers import KEY


@pytest.fixture
def typed(command, service, monkeypatch, tmp_path):
    """The command, as a caller of the scripted service, in a folder of its own."""
    monkeypatch.setenv("PIPELINE_URL", service.url)
    monkeypatch.setenv("PIPELINE_PRIVATE_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    return command
