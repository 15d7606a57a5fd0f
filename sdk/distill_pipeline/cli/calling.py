"""The callers' commands: run, resume, cancel, status, quote, sign and agents list."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distill_pipeline.cli import exits
from distill_pipeline.cli.app import agents_app, app
from distill_pipeline.cli.arguments import KEY, read_seconds

if TYPE_CHECKING:
    from distill_pipeline.cli.display import Display
    from distill_pipeline.cli.requesting import Request
    from distill_pipeline.client import Client
    from distill_pipeline.models import Order, Status

_PANEL = "Call a deployment"
_WALLET = f"The wallet's key is read from {KEY} or --keystore."

Agents = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME]...", help="The agents in order, or one published workflow."),
]
TaskId = Annotated[str, typer.Argument(metavar="TASK_ID")]
File = Annotated[
    str | None,
    typer.Option(
        "--file",
        "-f",
        metavar="FILE",
        help="A workflow or a whole request, in YAML or JSON, or - for standard input.",
    ),
]
Url = Annotated[
    str, typer.Option("--url", envvar="PIPELINE_URL", metavar="URL", help="The deployment.")
]
PayloadFile = Annotated[
    str | None,
    typer.Option("--payload", metavar="FILE", help="A JSON object, or - for standard input."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A payload field: NAME=TEXT, NAME=@FILE, NAME:=JSON or NAME:=@FILE, which "
        "reads JSON, CSV, TSV or JSON Lines. Repeatable.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Stop waiting. The task runs on.")
]
MaxPrice = Annotated[
    str, typer.Option(envvar="PIPELINE_MAX_PRICE", metavar="USDC", help="The most to pay.")
]
Keystore = Annotated[
    Path | None,
    typer.Option(envvar="PIPELINE_KEYSTORE", metavar="FILE", help="An encrypted key file."),
]
IdempotencyKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="Runs with one key share one task and charge.")
]
SessionId = Annotated[str | None, typer.Option(metavar="ID", help="Sent to every agent.")]
CallbackUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Where to POST the final status.")
]
CallbackAttempts = Annotated[
    int | None, typer.Option(metavar="N", help="How often to try that URL: 3, or up to 10.")
]
Keep = Annotated[
    str | None, typer.Option(metavar="TIME", help="How long to keep the result, such as 12h.")
]
Debug = Annotated[bool, typer.Option("--debug", help="Show what each call was sent.")]
Output = Annotated[
    str | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Save the result: .json, .csv or a seller's file."
    ),
]


@app.command(rich_help_panel=_PANEL, epilog=_WALLET)
def run(
    url: Url,
    agents: Agents = None,
    file: File = None,
    payload: PayloadFile = None,
    settings: Settings = None,
    max_price: MaxPrice = "0.10",
    keystore: Keystore = None,
    idempotency_key: IdempotencyKey = None,
    session_id: SessionId = None,
    callback_url: CallbackUrl = None,
    callback_attempts: CallbackAttempts = None,
    keep: Keep = None,
    debug: Debug = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Pay for a list of agents or a workflow, and follow it to its result."""
    from distill_pipeline.cli.requesting import read_request

    with exits.explained():
        options = _options(session_id, callback_url, callback_attempts, keep, debug)
        request = read_request(agents or [], file, payload, settings or [], **options)
        _pay(request, url, keystore, max_price, idempotency_key, timeout, as_json, output)


@app.command(rich_help_panel=_PANEL, epilog=_WALLET)
def resume(
    task_id: TaskId,
    url: Url,
    file: File = None,
    payload: PayloadFile = None,
    settings: Settings = None,
    max_price: MaxPrice = "0.10",
    keystore: Keystore = None,
    idempotency_key: IdempotencyKey = None,
    session_id: SessionId = None,
    callback_url: CallbackUrl = None,
    callback_attempts: CallbackAttempts = None,
    keep: Keep = None,
    debug: Debug = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Pay for only what an ended task left undone, perhaps with a corrected workflow."""
    from distill_pipeline.cli.requesting import read_request

    with exits.explained():
        options = _options(session_id, callback_url, callback_attempts, keep, debug)
        request = read_request([], file, payload, settings or [], resume=task_id, **options)
        _pay(request, url, keystore, max_price, idempotency_key, timeout, as_json, output)


def _options(
    session_id: str | None, url: str | None, attempts: int | None, keep: str | None, debug: bool
) -> dict[str, Any]:
    return {
        "session_id": session_id,
        "callback_url": url,
        "callback_attempts": attempts,
        "keep_seconds": read_seconds(keep),
        "debug": debug or None,
    }


def _pay(
    request: "Request",
    url: str,
    keystore: Path | None,
    max_price: str,
    idempotency_key: str | None,
    timeout: float | None,
    as_json: bool,
    output: str | None,
) -> None:
    from distill_pipeline.cli import buying, saving
    from distill_pipeline.cli.display import Display

    path, display = saving.writable(output), Display(as_json)
    with buying.payer(request, url, keystore, max_price) as client:
        order, request = buying.order_for(client, request, idempotency_key)
        ended = buy(client, order, display, timeout, request.metered)
    raise typer.Exit(buying.finish(ended, display, path))


def buy(
    client: "Client",
    order: "Order",
    display: "Display",
    timeout: float | None,
    metered: bool = False,
) -> "Status":
    display.price(order.price, order.network, metered)
    with exits.paying(order.idempotency_key or ""), display.busy("Paying"):
        task_id = client.send(order).task_id
    with exits.following(task_id):
        return display.task(task_id, client.watch(task_id, timeout=timeout))


@app.command(rich_help_panel=_PANEL)
def status(
    task_id: TaskId,
    url: Url,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the task until it ends.")] = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Show a task's steps, result and receipts. Free."""
    from distill_pipeline.cli import buying, saving
    from distill_pipeline.cli.display import Display
    from distill_pipeline.client import Client

    with exits.explained(), Client(url) as client:
        path, display = saving.writable(output), Display(as_json)
        if wait or timeout is not None:
            with exits.following(task_id):
                last = display.task(task_id, client.watch(task_id, timeout=timeout))
        else:
            last = display.task(task_id, [client.status(task_id)])
    raise typer.Exit(buying.finish(last, display, path))


@app.command(rich_help_panel=_PANEL)
def cancel(task_id: TaskId, url: Url, as_json: AsJson = False) -> None:
    """Stop a task. Its calls in flight are finished, and nothing more is bought. Free."""
    from distill_pipeline.cli.display import Display
    from distill_pipeline.client import Client

    with exits.explained(), Client(url) as client:
        Display(as_json).canceled(client.cancel(task_id))


@app.command(rich_help_panel=_PANEL)
def quote(
    url: Url,
    agents: Agents = None,
    file: File = None,
    payload: PayloadFile = None,
    settings: Settings = None,
    mocks: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Rehearse with a made-up output for each step id."),
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="TASK_ID", help="Price what that task left undone.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a request, and show its price and where each input comes from. Free."""
    from distill_pipeline.cli.buying import quote_for
    from distill_pipeline.cli.display import Display
    from distill_pipeline.cli.requesting import read_request
    from distill_pipeline.client import Client

    with exits.explained(), Client(url) as client:
        request = read_request(agents or [], file, payload, settings or [], mocks, resume=resume)
        quoted, request = quote_for(client, request)
    Display(as_json).quote(quoted, request.metered)


@app.command(rich_help_panel=_PANEL, epilog=_WALLET)
def sign(
    url: Url,
    agents: Agents = None,
    file: File = None,
    payload: PayloadFile = None,
    settings: Settings = None,
    max_price: MaxPrice = "0.10",
    keystore: Keystore = None,
) -> None:
    """Print a payment header for a request, to send with curl -H. It pays once it is sent."""
    from distill_pipeline.cli import buying
    from distill_pipeline.cli.display import Display
    from distill_pipeline.cli.requesting import read_request

    with exits.explained():
        request = read_request(agents or [], file, payload, settings or [])
        with buying.payer(request, url, keystore, max_price) as client:
            order, request = buying.order_for(client, request)
    Display(as_json=True).price(order.price, order.network, request.metered)  # on standard error
    print(f"PAYMENT-SIGNATURE: {order.payment}")


@agents_app.command("list")
def list_agents(url: Url, as_json: AsJson = False) -> None:
    """List a deployment's agents, with their prices and inputs. Free."""
    from distill_pipeline.cli.display import Display
    from distill_pipeline.client import Client

    with exits.explained(), Client(url) as client:
        Display(as_json).catalog(client.agents())
