"""Reading and writing the registry file that a command is given."""

import json
import shutil
from pathlib import Path
from typing import Any

from distill_pipeline.cli.app import CommandFailed
from distill_pipeline.files import Unreadable, decode, parse_json


def read_entries(file: Path) -> dict[str, Any]:
    """A repeated id is refused, since writing the file again would drop one of its entries."""
    try:
        entries = json.loads(parse_json(decode(file.read_bytes())))
    except OSError as error:
        raise CommandFailed(f"{file} can't be read: {error.strerror}.") from None
    except Unreadable as error:
        raise CommandFailed(f"{file} {error}.") from None
    if not isinstance(entries, dict):
        raise CommandFailed(f"{file} must be a JSON object of agent ids and their entries.")
    return entries


def write_entries(file: Path, entries: dict[str, Any]) -> None:
    """All or nothing, since the file holds pins that no seller can bring back."""
    target = file.resolve()
    draft = target.with_name(f".{target.name}.new")
    text = json.dumps(entries, indent=2, ensure_ascii=False) + "\n"
    try:
        try:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            if target.exists():
                target.open("ab").close()  # a rename would replace even a read-only file
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CommandFailed(f"Could not write {file}: {error.strerror}.") from None
