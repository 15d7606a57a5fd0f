"""The command tree, and what every command shares."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

app = typer.Typer(
    help="One x402 payment buys a chain of paid AI agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
)
agents_app = typer.Typer(help="Find, add, import and publish agents.", no_args_is_help=True)
app.add_typer(agents_app, name="agents")


class CommandFailed(Exception):
    """Printed as one message, without a traceback."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that a plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise CommandFailed(
            f"This command needs the {extra} extra ({missing.name} is not installed). "
            f"In the project's folder, run: pip install '.[{extra}]'"
        ) from None


def plain(text: str) -> str:
    """Someone else's text, with nothing left in it that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text)
