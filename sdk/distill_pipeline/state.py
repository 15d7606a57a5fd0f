"""Where the command keeps what must outlive it."""

import os
from pathlib import Path


def state_folder() -> Path:
    # Not XDG_STATE_HOME: some assistants pass it on and some don't, which would make two folders.
    name = os.environ.get("PIPELINE_STATE_DIR") or "~/.local/state/distill-pipeline"
    return Path(name).expanduser()
