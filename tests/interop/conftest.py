import os
import shutil
from pathlib import Path

import pytest


def require(found, reason):
    """A developer may lack these tools, but CI must never pass by skipping."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


@pytest.fixture(scope="session")
def node():
    executable = require(shutil.which("node"), "Node.js is not on PATH")
    require(
        Path(__file__).with_name("node_modules").exists(),
        "run: npm install --prefix tests/interop --no-package-lock --ignore-scripts",
    )
    return executable


@pytest.fixture(scope="session")
def chromium():
    return require(shutil.which("chromium"), "chromium is not on PATH")


@pytest.fixture(scope="session")
def python_with_x402_v1():
    tools = Path(__file__).parents[2] / ".tools"
    require((tools / ".x402v1").exists(), "run: make tools")
    return tools / "x402v1/bin/python"
