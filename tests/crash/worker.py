"""Every function's entry point under test: its real handler, with the clients tapped."""

import importlib
import os
import traceback
from unittest import mock

import app

from pipeline_core.infra import aws
from pipeline_core.money.address import wallet_address
from pipeline_core.protocol import limits
from tests.crash import safeguards, wiretap

wiretap.install()
safeguards.take_out(os.environ["WITHOUT_SAFEGUARD"])
limits.INLINE_RESPONSE_BYTES = 20_000  # so that status writes to S3 without megabytes of data
mock.patch("pipeline_core.money.debt._ATTEMPT_SECONDS", 0).start()  # sweeps here wait for quiet


def handler(event, context):
    try:
        with wiretap.listening(event["ticket"]["id"], only=event.get("only")):
            if event["ticket"]["cold"]:
                _start_cold()
            if "now" in event:  # a sweep that need not sit out its grace period
                return app.sweep(event["now"])
            return app.handler(event, context)
    except (wiretap.Stopped, Exception) as error:  # noqa: BLE001
        # The emulator's side turns this into a failed invocation.
        return {"errorType": type(error).__name__, "errorMessage": traceback.format_exc()}


def _start_cold():
    """Forget what earlier invocations learnt, so that a story makes the same calls every time."""
    aws._secrets.cache_clear()
    wallet_address.cache_clear()
    importlib.reload(app)
