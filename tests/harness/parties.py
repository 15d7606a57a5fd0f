"""The outside parties, in memory: a token, a facilitator, sellers and a webhook's receiver."""

import json
from collections import Counter
from dataclasses import dataclass, field

import httpx
from x402.schemas import PaymentPayload, PaymentRequired, SettleResponse

from pipeline_core.infra.http import Reply
from pipeline_core.money.chain.chain import ChainDown
from pipeline_core.money.chain.usdc import Moved
from pipeline_core.money.transfer import Paid, Refused, Unknown
from pipeline_core.protocol import wire
from pipeline_core.protocol.networks import BASE


def reply(status, body=None, **headers):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, httpx.Headers(named), content)


class Token:
    """USDC's rules, and what a node would say of them."""

    network = BASE

    def __init__(self, clock):
        self.clock, self.balances, self.used = clock, Counter(), {}
        self.blocks = []  # each with one transfer
        self.unreadable = set()  # payees whose transfers the node fails on

    def objection(self, authorization):
        if (authorization.payer.lower(), authorization.nonce) in self.used:
            return "invalid_exact_evm_nonce_already_used"
        if self.clock.now() >= authorization.valid_before:
            return "invalid_exact_evm_payload_authorization_valid_before"
        if self.balance(authorization.payer) < authorization.value:
            return "invalid_exact_evm_insufficient_funds"
        return None

    def move(self, authorization):
        assert not self.objection(authorization)
        self.balances[authorization.payer.lower()] -= authorization.value
        self.balances[authorization.payee.lower()] += authorization.value
        paid = Paid(f"0x{len(self.used) + 1:064x}", authorization.value)
        self.used[authorization.payer.lower(), authorization.nonce] = paid
        parties = authorization.payer.lower(), authorization.payee.lower()
        self.blocks.append(Moved(paid.transaction, *parties, paid.amount, 1, authorization.nonce))
        return paid.transaction

    def arrivals(self, payees, first, _since, _seconds):
        blocks, payees = range(first or 0, len(self.blocks)), [payee.lower() for payee in payees]
        return [self.blocks[n] for n in blocks if self.blocks[n].payee in payees], blocks

    def balance(self, address):
        return self.balances[address.lower()]

    def verdict(self, transfer):
        if transfer.payee in self.unreadable:
            raise ChainDown("no answer")
        if transfer.network != self.network.id:
            return Unknown("it is on another network")
        if transfer.id in self.used:
            return self.used[transfer.id]
        return Refused("expired") if self.clock.now() >= transfer.valid_before else Unknown()

    charge_verdict = verdict


def authorization_in(payment):
    return wire.Authorization.model_validate(payment["payload"]["authorization"])


@dataclass
class Facilitator:
    token: Token
    instead: object = None  # answers a settlement in its place, given the authorization
    smallest: int = 0  # Coinbase's refuses less than 1000, and may not say why
    settlements: list = field(default_factory=list)

    def __call__(self, url, _headers, body):
        authorization = authorization_in(json.loads(body)["paymentPayload"])
        objection = self.token.objection(authorization)
        if authorization.value < self.smallest:
            objection = "invalid_payload"
        if url.endswith("/verify"):
            return reply(200, {"isValid": not objection, "invalidReason": objection})
        self.settlements.append(authorization)
        if self.instead and (answer := self.instead(authorization)):
            return answer
        if objection:
            return reply(400, {"success": False, "errorReason": objection})
        return reply(200, {"success": True, "transaction": self.token.move(authorization)})


@dataclass
class Seller:
    """It collects only after its work has succeeded, as the x402 SDK's middleware does."""

    token: Token
    pay_to: str
    price: int
    work: object = dict  # its input → its output, or a whole reply
    inputs: list = field(default_factory=list)
    authorizations: list = field(default_factory=list)

    @property
    def earned(self):
        return self.token.balance(self.pay_to)

    def __call__(self, _url, headers, body):
        header = headers.get("PAYMENT-SIGNATURE")
        payment = header and wire.decode_header(header, PaymentPayload).model_dump()
        authorization = payment and authorization_in(payment)
        if not authorization or authorization.value != self.price:
            return self._challenge("Payment required")
        self.authorizations.append(authorization)
        if objection := self.token.objection(authorization):
            return self._challenge(objection)
        self.inputs.append(json.loads(body))
        output = self.work(json.loads(body))
        if isinstance(output, Reply) and not output.ok:
            return output
        moved = self.token.move(authorization)
        receipt = SettleResponse(success=True, transaction=moved, network=BASE.id)
        content = output.body if isinstance(output, Reply) else output
        return reply(200, content, payment_response=wire.encode_header(receipt))

    def _challenge(self, error):
        terms = wire.requirements(BASE, self.pay_to, self.price, 300)
        required = PaymentRequired(error=error, accepts=[terms])
        return reply(402, {}, payment_required=wire.encode_header(required))


@dataclass
class Receiver:
    answers: list = field(default_factory=list)  # given in turn, and then 200
    deliveries: list = field(default_factory=list)

    def __call__(self, _url, _headers, body):
        self.deliveries.append(json.loads(body))
        answer = self.answers.pop(0) if self.answers else reply(200)
        if isinstance(answer, Exception):
            raise answer
        return answer


class Internet(dict):
    """Host name → party. It stands in for `Http` and for `Egress`."""

    def send(self, _method, url, *, headers=None, body=b"", **_):
        return self[httpx.URL(url).host](str(url), headers or {}, body)
