"""A seller from the open market, whose every quirk a test can set."""

import base64
import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import httpx

from pipeline_core.protocol import wire
from pipeline_core.protocol.networks import BASE
from tests.harness.parties import authorization_in, reply

PAYEE = "0x" + "5e" * 20
URL = "https://stall.example/buy"


def offer(price=1000, **changes):
    stated = wire.requirements(BASE, PAYEE, price, 300).model_dump(by_alias=True) | changes
    return {name: value for name, value in stated.items() if value is not None}


@dataclass
class Stall:
    """It is the whole of the internet: every request that is not the world's own comes here."""

    world: object
    version: int = 2
    offers: object = lambda _: [offer()]  # by request
    extensions: dict | None = None
    encode: object = wire.encode_header  # for its x402 headers
    objection: object = lambda _: None  # to a payment
    answer: object = lambda _: reply(200, {"ok": True})  # to a paid request
    pages: dict = field(default_factory=dict)  # URL → unpaid answers in turn, the last for ever
    seen: list = field(default_factory=list)

    def open(self, **entry):
        self.world.entries["stall"] = {"url": URL, "pay_to": PAYEE, "max_price": 5000} | entry
        self.world.deploy(OpenSellers="true")
        parts = self.world.parts
        parts.http = SimpleNamespace(send=lambda *a, **k: self._send(*a, guarded=False, **k))
        parts.egress = SimpleNamespace(send=lambda *a, **k: self._send(*a, guarded=True, **k))
        return self

    @property
    def earned(self):
        return self.world.token.balance(PAYEE)

    @property
    def paid(self):
        return [request for request in self.seen if request.payment]

    def _send(self, method, url, *, guarded, headers=None, body=b"", **options):
        if httpx.URL(url).host in self.world.internet:
            return self.world.internet.send(method, url, headers=headers, body=body, **options)
        if guarded:
            self.world.parts.guard.check_url(url)
        header = headers.get("PAYMENT-SIGNATURE" if self.version == 2 else "X-PAYMENT")
        payment = header and json.loads(base64.b64decode(header))
        request = SimpleNamespace(
            method=method, url=url, headers=headers, body=body, payment=payment, guarded=guarded
        )
        request.at = self.world.clock.now()
        self.seen.append(request)
        if answers := self.pages.get(url):
            return answers.pop(0) if answers[1:] else answers[0]
        return self._sell(request)

    def _sell(self, request):
        if not request.payment:
            return self._challenge(request, "Payment required")
        authorization, token = authorization_in(request.payment), self.world.token
        if objection := token.objection(authorization) or self.objection(request.payment):
            return self._challenge(request, objection)
        if (answer := self.answer(request)).status < 400:
            receipt = {"success": True, "transaction": token.move(authorization)}
            name = "payment-response" if self.version == 2 else "x-payment-response"
            answer.headers[name] = self.encode(receipt)
        return answer

    def _challenge(self, request, error):
        terms = {"x402Version": self.version, "error": error, "accepts": self.offers(request)}
        if self.version == 1:
            return reply(402, terms)
        terms["extensions"] = self.extensions
        return reply(402, {}, payment_required=self.encode(terms))
