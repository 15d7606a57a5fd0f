"""Each listing is imported, published, and bought from a seller that is built from it.

To try a real listing, name its file in PIPELINE_TEST_LISTING. No host in it is contacted.
"""

import base64
import json
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from distill_pipeline.importing.source import read_source
from pipeline_core.protocol.networks import BASE
from tests.harness.catalog import Catalog
from tests.harness.listings import MARKET, imported
from tests.harness.parties import authorization_in, reply
from tests.harness.workflows import flow, step

LISTING = os.environ.get("PIPELINE_TEST_LISTING")
RECORDS = read_source(str(Path(LISTING).resolve())) if LISTING else MARKET
PAYABLE = [one for one in RECORDS if BASE.usdc.lower() in json.dumps(one).lower()]
USABLE = [one for one in PAYABLE if imported(one).added]
VALUES = {"integer": 1, "number": 1, "boolean": True, "object": {}, "array": ["x"]}


class ListedSeller:
    """It reads its listing for itself, so that a mistake of the importer's is not repeated."""

    def __init__(self, token, record):
        self.token, self.received = token, None
        listed = record.get("body", {}) | record
        self.version, self.offers = listed["x402Version"], listed["accepts"]
        resource = listed.get("url") or listed["resource"]
        self.url = urlsplit(resource["url"] if isinstance(resource, dict) else resource)
        bazaar = listed.get("extensions", {}).get("bazaar", {})
        request = (bazaar.get("info") or self.offers[0]["outputSchema"])["input"]
        self.method = listed.get("method") or request["method"]
        template = bazaar.get("routeTemplate") or ""
        route = template if template.startswith("/") else self.url.path or "/"
        self.path = re.sub(r"/:\w+", "/[^/{}:]+", re.escape(route))
        schemas = bazaar.get("schema", {}).get("properties", {}).get("input", {})
        self.required = {
            place: {name for key in keys for name in required_in(holder.get(key) or {})}
            for holder in [schemas.get("properties") or request]
            for place, keys in (("query", ["queryParams"]), ("body", ["body", "bodyFields"]))
        }

    def send(self, method, url, *, headers=None, body=b"", **_):
        url = urlsplit(str(url))
        assert (method, url.hostname) == (self.method, self.url.hostname)
        assert re.fullmatch(self.path, url.path)
        header = (headers or {}).get("X-PAYMENT" if self.version == 1 else "PAYMENT-SIGNATURE")
        if not header:
            return reply(402, {"x402Version": self.version, "accepts": self.offers})
        sent = {"query": dict(parse_qsl(url.query)), "body": json.loads(body or "{}")}
        if any(names - sent[place].keys() for place, names in self.required.items()):
            return reply(400, {"error": f"wanted {self.required}"})
        authorization = authorization_in(json.loads(base64.b64decode(header)))
        assert (authorization.payee.lower(), str(authorization.value)) in [
            (offer["payTo"].lower(), offer.get("amount") or offer["maxAmountRequired"])
            for offer in self.offers
        ]
        self.token.move(authorization)
        self.received = {*sent["query"], *sent["body"]}
        return reply(200, {"served": True}, content_type="application/json")


def required_in(part):
    if "properties" in part:
        return part.get("required", [])
    return [k for k, v in part.items() if isinstance(v, dict) and v.get("required") is True]


def value_for(spec):
    return spec["enum"][0] if "enum" in spec else spec.get("minimum", VALUES.get(spec["type"], "x"))


def test_nearly_every_payable_listing_is_imported():
    assert len(USABLE) >= (0.97 if LISTING else 1) * len(PAYABLE) > 0


@pytest.mark.parametrize("record", USABLE, ids=lambda record: imported(record).added[0])
def test_a_caller_buys_with_only_what_the_catalog_shows(world, record):
    catalog, seller = Catalog(world), ListedSeller(world.token, record)
    world.parts.egress = seller  # and `http` knows no such host: the guard can't be passed by
    [(name, entry)] = imported(record).entries.items()
    catalog.publish({name: entry})
    shown = catalog.search(q=name).json["agents"][0]
    fields = {key: value_for(spec) for key, spec in shown["inputs"].items() if key != "session_id"}

    status = world.run(flow(step("x", name, input=fields | shown.get("example", {}))))

    assert (status.get("error"), status["final_output"]) == (None, {"served": True})
    assert seller.received >= {key for key in fields if f"{{{key}}}" not in entry["url"]}
    assert world.token.balance(entry["pay_to"]) == shown["price"]
