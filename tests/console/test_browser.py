"""The console in Chromium, against a sandbox. The tests themselves are in browser/."""

import json
import shutil
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from flask import Flask

from distill_pipeline.sandbox.market.paywall import charge_for, payee_of, priced
from distill_pipeline.sandbox.market.server import serve
from distill_pipeline.sandbox.sandbox import open_sandbox
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.publication import parse_publication
from tests.harness.rig import open_rig
from tests.interop.conftest import require

pytestmark = pytest.mark.deep

HERE = Path(__file__).parent
MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>'
SELLERS = ("rows", "markup", "held")
PUBLISHED = {
    "description": f"A coin's price. {MARKUP}",
    "inputs": {
        "type": "object",
        "properties": {"coin": {"type": "string", "description": "Its ticker."}},
        "required": ["coin"],
    },
    "example": {"coin": "ETH"},
    "workflow": {"steps": [{"agent": "feed-a", "input": {"symbol": "{{ payload.coin }}"}}]},
}


def sellers(facilitator_url):
    app, released = Flask("sellers"), threading.Event()

    @app.post("/<name>")
    def sell(name):
        if name == "rows":  # 5 MB
            return [{"row": row, "id": 2**70 + row, "note": "x" * 64} for row in range(48_000)]
        if name == "held":
            released.wait(120)
        return {MARKUP: MARKUP}

    @app.get("/release")
    def release():
        released.set()
        return {}

    routes = {f"POST /{name}": priced(1000, payee_of(name)) for name in SELLERS}
    return charge_for(app, routes, facilitator_url)


@pytest.fixture(scope="module")
def setting():
    chromium = require(shutil.which("chromium"), "chromium is not on PATH")
    require((HERE / "node_modules").exists(), "run: make tests/console/node_modules/.bin")
    copied_code_needs = HERE.with_name("interop") / "node_modules"
    require(copied_code_needs.exists(), "run: npm install --prefix tests/interop --no-package-lock")
    found = {"chromium": chromium, "python": sys.executable, "markup": MARKUP}
    with ExitStack() as stack:

        def agents(market):
            found["sellers"] = origin = stack.enter_context(serve(sellers(market.facilitator_url)))
            entry = {"protocol": "json", "max_price": 1000, "timeout_seconds": 120}
            entry["description"] = MARKUP
            return {n: entry | {"url": f"{origin}/{n}", "pay_to": payee_of(n)} for n in SELLERS}

        # A feed has three seconds, which a busy machine can use up.
        patient = {f"feed-{letter}": {"timeout_seconds": 60} for letter in "abc"}
        rig = stack.enter_context(open_rig(agents=lambda market: agents(market) | patient))
        with rig.core() as parts:
            publication = parse_publication("coin-price", 0, rawjson.dump(PUBLISHED))
            parts.publications.publish(publication)
        found["poor_key"] = rig.caller(funds=2000).account.key.to_0x_hex()
        yield json.dumps(rig.sandbox.info() | found)


def test_an_operator_can_turn_the_console_off():
    with open_sandbox({"Console": "false"}) as sandbox:
        answer = httpx.get(f"{sandbox.api_url}/", trust_env=False, timeout=60)
    assert (answer.status_code, answer.json()["code"]) == (404, "not_found")


@pytest.mark.parametrize("path", sorted(HERE.glob("browser/*.test.js")), ids=lambda p: p.name)
def test_the_console_works_in_chromium(node_test, setting, path):
    node_test(path, CONSOLE_SETTING=setting)
