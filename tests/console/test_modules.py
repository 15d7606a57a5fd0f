"""The console's modules that need no browser."""

from pathlib import Path

import pytest

FILES = sorted(Path(__file__).with_name("modules").glob("*.test.js"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_module_passes_its_own_tests(node_test, path):
    node_test(path)
