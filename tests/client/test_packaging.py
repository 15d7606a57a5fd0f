"""The wheel, installed away from the checkout.

Each environment gets the libraries that the wheel's own metadata asks for and no others. They are
linked from the environment that runs the tests, so nothing is downloaded.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.harness.caller import LOG
from tests.harness.command import PROJECT

HEAVY = {"aws-lambda-powertools", "boto3", "botocore", "flask", "ministack", "py-evm", "web3"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=PROJECT, check=True)
    return next(folder.glob("*.whl"))


def install(wheel, folder, extra=""):
    """Returns the command, and the names of the libraries beside it."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "--no-deps", "--no-index", wheel], check=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    [project] = metadata.distributions(path=[str(site)])
    libraries = requirements(project, extra) - {"distill-pipeline"}
    for library in map(metadata.distribution, libraries):
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(library.locate_file(top))
    return folder / "bin/pipeline", libraries


def requirements(project, extra):
    seen, wanted = set(), [("distill-pipeline", extra)]
    while wanted:
        name, extra = item = wanted.pop()
        if item in seen:
            continue
        seen.add(item)
        source = project if name == "distill-pipeline" else metadata.distribution(name)
        for needed in map(Requirement, source.requires or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                wanted += [(canonicalize_name(needed.name), e) for e in ("", *needed.extras)]
    return {name for name, _ in seen}


def run(command, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        [command, *arguments],
        cwd=command.parent,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_the_demo_completes_from_a_wheel(wheel, tmp_path):
    command, _ = install(wheel, tmp_path, "sandbox")
    demo = run(command, "demo")

    assert (demo.returncode, demo.stderr) == (0, "")
    for shown in ("Completed", "-0.03 USDC", "+0.01 USDC", "+0.02 USDC", "signature verified"):
        assert shown in demo.stdout
    for shown in ("its 7 calls in turn", "-0.01475 USDC", "0.00375 of the 0.0185 USDC came back"):
        assert shown in demo.stdout


def test_a_plain_install_pays_and_names_the_extra_that_the_demo_needs(wheel, tmp_path, environment):
    command, libraries = install(wheel, tmp_path)
    paid = run(command, "run", "trace", "--set", f"log={LOG}")

    assert not libraries & HEAVY
    assert (paid.returncode, paid.stderr) == (0, "")
    (empty := tmp_path / "agents.json").write_text("{}")
    assert run(command, "agents", "check", "--file", empty).returncode == 0
    for name in ("demo", "sandbox"):
        refused = run(command, name)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert "pip install '.[sandbox]'" in refused.stderr
