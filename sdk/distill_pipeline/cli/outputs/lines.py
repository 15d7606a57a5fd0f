"""Text that is safe to show, whoever wrote it."""

from rich.text import Text

from distill_pipeline.cli.app import plain

COLOURS = {"completed": "green", "partial": "yellow", "failed": "red"}


def line(*parts: str | tuple[str, str]) -> Text:
    """Every string is shown through here: as Text it holds no markup, and `plain` no escapes."""
    text = Text()
    for part in parts:
        words, style = (part, "") if isinstance(part, str) else part
        text.append(plain(words.replace("\n", " ")), style)
    return text
