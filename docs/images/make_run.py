"""Remakes run.svg from a real `pipeline run` on a sandbox: python docs/images/make_run.py"""

import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from distill_pipeline.cli.sandbox.demo import DELAYS, RESEARCH
from distill_pipeline.sandbox import open_sandbox
from distill_pipeline.sandbox.stack import PROJECT

ARGUMENTS = ["run", "-f", RESEARCH]
COLUMNS = 104


def record() -> str:
    with open_sandbox(delays=DELAYS) as sandbox:
        environment = {
            "PIPELINE_URL": sandbox.api_url,
            "PIPELINE_PRIVATE_KEY": sandbox.buyer_key,
            "PATH": os.defpath,
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "COLUMNS": str(COLUMNS),
            "TERM": "xterm-256color",
            "TTY_COMPATIBLE": "1",
            "TTY_INTERACTIVE": "0",  # colours, but no animation
        }
        command = [str(Path(sys.executable).with_name("pipeline")), *ARGUMENTS]
        subprocess.check_output(command, cwd=PROJECT, env=environment)  # starts the functions
        return subprocess.check_output(command, cwd=PROJECT, env=environment, text=True)


def draw(output: str) -> str:
    console = Console(record=True, width=COLUMNS)
    console.print(Text.assemble(("$ ", "dim"), (f"pipeline {' '.join(ARGUMENTS)}", "bold")))
    console.print(Text.from_ansi(output.rstrip()), end="\n\n")
    svg = console.export_svg(title="pipeline", theme=MONOKAI, unique_id="run")
    # Rich's template downloads its font.
    svg = re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", svg, flags=re.DOTALL)
    return svg.replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")


if __name__ == "__main__":
    Path(__file__).with_name("run.svg").write_text(draw(record()), encoding="utf-8")
