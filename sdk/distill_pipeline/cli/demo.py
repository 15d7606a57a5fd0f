"""One paid pipeline from start to finish, with each claim checked against the chain."""

import uuid

from eth_account import Account

from distill_pipeline.cli import exits
from distill_pipeline.cli.app import CommandFailed
from distill_pipeline.cli.calling import buy
from distill_pipeline.cli.display import Display
from distill_pipeline.cli.hosting import host
from distill_pipeline.client import Client
from distill_pipeline.models import Status
from distill_pipeline.sandbox import Sandbox, SandboxError, open_sandbox
from distill_pipeline.webhooks import verify_webhook
from pipeline_core.protocol.networks import usdc

LOG = "[2026-06-02 10:00:01] fetch_data completed in 340ms. Tokens: 1200. USDC: 0.02. Status: OK"
CALLBACK_URL = "https://your-agent.com/webhooks/distill"
EXPECTED = {"buyer": -30000, "Pipeline": 0, "trace": 10000, "forge": 20000}
_PATIENCE_SECONDS = 120


def run_demo() -> None:
    display = Display()
    display.say(("Starting the stack, a local chain and four stand-in agents…", "dim"))
    try:
        host(open_sandbox(), lambda sandbox: demonstrate(sandbox, display))
    except SandboxError as error:
        raise CommandFailed(str(error)) from None
    except CommandFailed as failure:
        if failure.exit_code == exits.INTERRUPTED:  # its advice is for a task that is now gone
            raise KeyboardInterrupt from None
        raise
    display.say()
    display.say("To keep a sandbox running and call it yourself: ", ("pipeline sandbox", "bold"))


def demonstrate(sandbox: Sandbox, display: Display) -> None:
    before = _balances(sandbox)
    display.heading(f"Buying trace → forge for a log, with a webhook to {CALLBACK_URL}")
    display.say((LOG, "dim"))
    display.say()
    with exits.explained(), Client(sandbox.api_url, sandbox.buyer_key) as client:
        order = client.prepare(
            ["trace", "forge"],
            {"log": LOG},
            callback_url=CALLBACK_URL,
            idempotency_key=str(uuid.uuid4()),
        )
        status = buy(client, order, display, _PATIENCE_SECONDS)
        if status.status != "completed":
            raise CommandFailed(f"The task ended as {status.status}, and should have completed.")
        _check_chain(sandbox, before, display)
        _check_webhook(sandbox, status, display)


def _addresses(sandbox: Sandbox) -> dict[str, str]:
    buyer = Account.from_key(sandbox.buyer_key).address
    parties = {"buyer": buyer, "Pipeline": sandbox.wallet_address, **sandbox.market.payees}
    return {name: parties[name] for name in EXPECTED}


def _balances(sandbox: Sandbox) -> dict[str, int]:
    return {name: sandbox.market.balance(address) for name, address in _addresses(sandbox).items()}


def _check_chain(sandbox: Sandbox, before: dict[str, int], display: Display) -> None:
    changes = {name: balance - before[name] for name, balance in _balances(sandbox).items()}
    display.heading("Who was paid what, read from the chain")
    display.fields(
        (name, f"{'+' * (changes[name] > 0) + usdc(changes[name]):>5} USDC  {address}")
        for name, address in _addresses(sandbox).items()
    )
    if changes != EXPECTED:
        raise CommandFailed(f"The balances moved by {changes} base units, not by {EXPECTED}.")


def _check_webhook(sandbox: Sandbox, status: Status, display: Display) -> None:
    try:
        with display.busy("Waiting for the webhook"):
            delivery = sandbox.market.inbox.wait(status.task_id, _PATIENCE_SECONDS)
    except TimeoutError:
        raise CommandFailed("The webhook did not arrive.") from None
    delivered = verify_webhook(delivery.body, delivery.headers, sandbox.webhook_secret)
    if (delivered.status, delivered.final_output) != (status.status, status.final_output):
        raise CommandFailed("The webhook's result differs from the one that polling gave.")
    display.heading("Webhook")
    event = delivery.headers["x-distill-event"]
    display.say(("  ✓ ", "green"), f"{event} arrived at {CALLBACK_URL}")
    display.say(("  ✓ ", "green"), "signature verified")
