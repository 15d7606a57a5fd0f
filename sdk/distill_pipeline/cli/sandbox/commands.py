"""The commands that run the whole service on this machine: sandbox and demo."""

import json
import os
import re
import shlex
import tempfile
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distill_pipeline.cli.app import CommandFailed, app, needs_extra
from distill_pipeline.cli.exits import REFUSED, explained
from distill_pipeline.cli.inputs.arguments import KEY, read_usdc
from distill_pipeline.cli.sandbox.signals import host
from pipeline_core.protocol.networks import ADDRESS_PATTERN, usdc

if TYPE_CHECKING:
    from distill_pipeline.sandbox import Sandbox

_PANEL = "Try it on this machine"
_LAST_PORT = 65534  # the facilitator takes the next

sandbox_app = typer.Typer(subcommand_metavar="[fund ADDRESS]")
app.add_typer(sandbox_app, name="sandbox", rich_help_panel=_PANEL)


@app.command(rich_help_panel=_PANEL)
def demo() -> None:
    """Pay for a list and a workflow in a throwaway sandbox, and check them against the chain."""
    with needs_extra("sandbox"):
        from distill_pipeline.cli.sandbox.demo import run_demo

    run_demo()


@sandbox_app.callback(invoke_without_command=True)
def sandbox(
    context: typer.Context,
    port: Annotated[
        int | None,
        typer.Option(
            min=1, max=_LAST_PORT, metavar="N", help="Put the API on N and the facilitator on N+1."
        ),
    ] = None,
    info: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write its URLs and keys here as JSON, once it is ready."
        ),
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Override a stack parameter. Repeatable."),
    ] = None,
    agent_url: Annotated[
        list[str] | None,
        typer.Option(metavar="ID=URL", help="Send an agent's calls to URL. Repeatable."),
    ] = None,
    agents: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add the agents of a registry file.")
    ] = None,
    delay: Annotated[
        list[str] | None,
        typer.Option(metavar="ID=MILLISECONDS", help="Slow a stand-in down. Repeatable."),
    ] = None,
) -> None:
    """Run the service, a chain and stand-in agents on loopback, until stopped."""
    if context.invoked_subcommand:
        context.obj = port, info
        return
    parameters = _pairs(param, "--param NAME=VALUE")
    urls = _pairs(agent_url, "--agent-url ID=URL")
    with needs_extra("sandbox"):
        from distill_pipeline.sandbox import SandboxError, open_sandbox
        from distill_pipeline.sandbox.market.market import AGENT_IDS
        from pipeline_core.language.registry import RegistryError, read_file

    delays = _delays(delay, AGENT_IDS)
    try:
        entries = read_file(agents) if agents else None
        info_file = _vacate(info) if info else None
        opening = open_sandbox(
            parameters, agents=entries, agent_urls=urls, delays=delays, port=port
        )
        with suppress(KeyboardInterrupt):  # the usual way to stop it
            host(opening, lambda opened: _serve(opened, info_file))
    except (RegistryError, SandboxError) as error:
        raise CommandFailed(str(error), REFUSED) from None


@sandbox_app.command()
def fund(
    context: typer.Context,
    address: Annotated[str, typer.Argument(metavar="ADDRESS")],
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="In USDC.")] = "1000",
    url: Annotated[
        str | None,
        typer.Option("--url", envvar="PIPELINE_URL", metavar="URL", help="The sandbox's API."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=_LAST_PORT, metavar="N", help="Or its --port.")
    ] = None,
    info: Annotated[Path | None, typer.Option(metavar="FILE", help="Or its --info file.")] = None,
) -> None:
    """Give play USDC to an address, in a sandbox that is running."""
    outer_port, outer_info = context.obj
    with explained():
        if not re.fullmatch(ADDRESS_PATTERN, address := address.strip()):
            raise ValueError("ADDRESS must be 0x and 40 hex digits.")  # unquoted: it may be a key
        base_units = read_usdc(amount, "AMOUNT")
        api_url = _find(url, port or outer_port, info or outer_info)
    with needs_extra("sandbox"):
        from distill_pipeline.sandbox import SandboxError, faucet

    try:
        faucet.fund(api_url, address, base_units)
    except SandboxError as error:
        raise CommandFailed(str(error)) from None
    print(f"Gave {usdc(base_units)} play USDC to {address}.")


def _find(url: str | None, port: int | None, info: Path | None) -> str:
    if port:
        return f"http://127.0.0.1:{port}"
    if info:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return str(json.loads(info.read_bytes())["api_url"])
        raise ValueError(f"{info} is not the info file of a sandbox that is running.")
    if not url:
        raise ValueError("Say which sandbox: export its PIPELINE_URL, or pass --port or --info.")
    return url


def _serve(sandbox: "Sandbox", info_file: Path | None) -> None:
    print(_instructions(sandbox), flush=True)
    draft = info_file and info_file.with_name(f".{info_file.name}.{os.getpid()}")
    try:
        if info_file and draft:  # renamed into place, so that a reader never sees half of it
            draft.write_text(json.dumps(sandbox.info(), indent=2) + "\n", encoding="utf-8")
            draft.replace(info_file)
        while True:
            time.sleep(0.2)  # briefly, since a signal that reaches another thread won't wake us
    finally:
        for path in filter(None, [draft, info_file]):
            path.unlink(missing_ok=True)


def _instructions(sandbox: "Sandbox") -> str:
    """Valid shell, comments and all, so that any part of it can be pasted."""
    caller = {"PIPELINE_URL": sandbox.api_url, KEY: sandbox.buyer_key}
    operator = {**sandbox.emulator.environment, "PIPELINE_STACK": sandbox.stack.name}
    invitation = "# To build and run a workflow in your browser, with a test wallet:"
    console = f"\n{invitation}\n#   {url}\n" if (url := sandbox.console_url) else ""
    return f"""\
# The sandbox is ready. Ctrl-C stops it.
{console}
# To call it from another terminal, as a buyer with 1,000 play USDC:
unset PIPELINE_KEYSTORE
{_exports(caller)}
pipeline run trace forge --set log='[2026-06-02 10:00:01] fetch completed in 340ms. Status: OK'

# To test a seller of your own, use the facilitator at {sandbox.market.facilitator_url}
# To give an address play USDC: pipeline sandbox fund ADDRESS

# To operate it:
unset AWS_PROFILE AWS_SESSION_TOKEN
{_exports(operator)}
pipeline doctor"""


def _exports(variables: dict[str, str]) -> str:
    return "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())


def _vacate(info: Path) -> Path:
    """Scripts wait for this file to appear, so an earlier run's must not be left there."""
    path = info.resolve()
    if path.exists() and not path.is_file():
        raise CommandFailed(f"--info takes a file's path, and {info} is not a file.", REFUSED)
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
        path.unlink(missing_ok=True)
    except OSError as error:
        raise CommandFailed(f"--info {info} can't be written: {error.strerror}.", REFUSED) from None
    return path


def _pairs(arguments: list[str] | None, form: str) -> dict[str, str]:
    pairs = {}
    for argument in arguments or []:
        name, _, value = argument.partition("=")
        if not (name and value):
            raise CommandFailed(f'"{argument}" does not have the form {form}.', REFUSED)
        pairs[name] = value
    return pairs


def _delays(arguments: list[str] | None, stand_ins: Collection[str]) -> dict[str, float]:
    delays = _pairs(arguments, "--delay ID=MILLISECONDS")
    for agent, milliseconds in delays.items():
        if agent not in stand_ins:
            known = ", ".join(stand_ins)
            raise CommandFailed(f"--delay {agent}: the stand-ins are {known}.", REFUSED)
        if not re.fullmatch(r"[0-9]{1,7}(\.[0-9]+)?", milliseconds):
            raise CommandFailed(f"--delay takes milliseconds, as in {agent}=250.", REFUSED)
    return {agent: float(milliseconds) / 1000 for agent, milliseconds in delays.items()}
