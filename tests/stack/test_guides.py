"""The `sh` blocks of the operator's guides, run as they are printed."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from tests.harness.caller import TRACE, eventually
from tests.harness.proxy import proxy_to, replying
from tests.harness.rig import open_rig
from tests.stack.toolchain import PROJECT, run

BLOCKS = {
    f"{page}-{number}": block
    for page in ("deployment", "local-invoke", "maintenance", "operations")
    for number, block in enumerate(
        re.findall(r"```sh\n(.*?)```", (PROJECT / f"docs/{page}.md").read_text(), re.DOTALL)
    )
}
# The environment that the tests run in is installed already.
MAKE = (
    f'make() {{ command make --old-file=.venv/.sandbox BIN="{Path(sys.executable).parent}" "$@"; }}'
)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """A reader's terminal, with a sandbox whose one task has a webhook to send again."""
    folder = tmp_path_factory.mktemp("reader")
    for name in ("Makefile", "scripts"):
        (folder / name).symlink_to(PROJECT / name)
    with open_rig() as rig, proxy_to() as receiver:
        sandbox = rig.sandbox
        (folder / "sandbox.json").write_text(json.dumps(sandbox.info()))
        receiver.script(*[replying(500)] * 3)
        task_id = rig.caller().submit({**TRACE, "callback_url": receiver.url})
        eventually(lambda: rig.task(task_id).webhook == "dead")
        environment = sandbox.emulator.environment | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PIPELINE_STACK": sandbox.stack.name,
            "TASK_ID": task_id,
            "ADDRESS": rig.caller().address,
            "AGENT_URL": rig.market.agents["trace"],
        }
        yield lambda script: run("bash", "-ec", f"{MAKE}\n{script}", cwd=folder, **environment)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_shell_block_runs_against_the_sandbox(shell, name):
    assert shell(BLOCKS[name])
