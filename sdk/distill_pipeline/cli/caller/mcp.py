"""`pipeline mcp`: a deployment's tools for an AI assistant, paid from the person's wallet."""

from typing import Annotated

import typer

from distill_pipeline.cli import exits
from distill_pipeline.cli.app import app, needs_extra
from distill_pipeline.cli.caller.options import PANEL, WALLET, Keystore, MaxPrice, Url
from distill_pipeline.cli.inputs.arguments import read_key, read_usdc

Budget = Annotated[
    str,
    typer.Option(
        envvar="PIPELINE_BUDGET", metavar="USDC", help="The most to spend in any 24 hours."
    ),
]


@app.command(rich_help_panel=PANEL, epilog=f"{WALLET} --max-price is for one task.")
def mcp(url: Url, budget: Budget, max_price: MaxPrice = "0.10", keystore: Keystore = None) -> None:
    """Serve the MCP tools over standard input and output, and pay for those that are called."""
    with needs_extra("mcp"):
        from distill_pipeline.mcp.server import serve
    from distill_pipeline.mcp.relay import Relay

    with exits.explained():
        caps = read_usdc(max_price), read_usdc(budget, "--budget")
        serve(Relay(url, read_key(keystore), *caps))
