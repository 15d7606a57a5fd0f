"""The command is built on the client, and is tested with the same fixtures."""

from tests.client.conftest import *  # noqa: F403
