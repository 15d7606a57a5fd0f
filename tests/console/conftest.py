import os
import shutil
import subprocess

import pytest

from tests.interop.conftest import require


@pytest.fixture(scope="session")
def node_test():
    """Runs one file of `node --test`, and fails with its report."""
    node = require(shutil.which("node"), "Node.js is not on PATH")

    def run(path, **environment):
        command = [node, "--test", "--test-reporter=spec", path]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
