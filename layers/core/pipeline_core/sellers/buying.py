"""Calling one agent and paying it, with retries that can never pay twice."""

from collections.abc import Callable
from dataclasses import dataclass, field

from x402.schemas import ResourceInfo

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http, HttpFailure, Reply
from pipeline_core.infra.retry import Backoff
from pipeline_core.planning.entries import Agent
from pipeline_core.planning.messages import Message
from pipeline_core.protocol import limits, wire
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.networks import Network
from pipeline_core.protocol.signing import Signer, sign_transfer
from pipeline_core.protocol.terms import Terms, pinned_terms, read_challenge
from pipeline_core.sellers import setbacks
from pipeline_core.sellers.shield import shield_headers

_RETRIES = Backoff(first=0.25, longest=4)
_SIGNINGS = 2  # in answer to a 402: once, and once more if the terms change meanwhile


@dataclass
class Purchase:
    agent: Agent
    message: Message
    ceiling: int
    deadline: float
    # Writes an authorization for these terms to the ledger. Nothing is signed before it returns.
    authorize: Callable[[Terms], wire.Authorization]
    # Asked before each retry, with how many attempts have failed.
    worth_retrying: Callable[[int], bool]

    terms: Terms | None = None
    payment: dict[str, str] = field(default_factory=dict, repr=False)  # the header for `terms`
    sent: bool = False
    in_doubt: bool = False  # a paid request went out, and the agent's own answer never came back


@dataclass(frozen=True)
class Answer:
    body: bytes
    transaction: str | None  # by the agent's own account


@dataclass(frozen=True)
class Buyer:
    http: Http
    wallet: Signer
    network: Network
    clock: Clock
    # Each URL's last terms, so that a warm function pays with its first request.
    _remembered: dict[tuple[str, str | None], Terms] = field(default_factory=dict)

    def buy(self, purchase: Purchase) -> Answer:
        """Raises `StepFailure`."""
        seller = purchase.agent.url, purchase.agent.pay_to
        remembered = self._remembered.pop(seller, None)
        if remembered and remembered.price <= purchase.ceiling:
            self._sign(purchase, remembered)
        reply = self._persist(purchase, remembered)
        if purchase.terms is None:
            return Answer(reply.body, None)
        self._remembered[seller] = purchase.terms
        return Answer(reply.body, setbacks.transaction_in(reply))

    def _persist(self, purchase: Purchase, remembered: Terms | None) -> Reply:
        """Try until there is an answer, a lasting failure, or too little time for an answer."""
        met: list[setbacks.Setback] = []
        last_start = purchase.deadline - purchase.agent.timeout_seconds / 10
        attempts = _RETRIES.attempts(self.clock, last_start)
        for number in attempts:
            if met and not purchase.worth_retrying(len(met)):
                break
            try:
                reply = self._haggle(purchase, remembered)
                if reply.ok:
                    return reply
                met.append(setbacks.from_reply(reply, paid=bool(purchase.payment)))
            except HttpFailure as failure:
                met.append(setbacks.from_silence(failure, purchase.agent))
            except StepFailure as refusal:
                met.append(setbacks.Setback(refusal))
            purchase.in_doubt |= bool(purchase.payment) and met[-1].may_have_charged
            attempts.retry_after = met[-1].retry_after
            if number >= met[-1].tries:
                break
        raise setbacks.summed_up(met)

    def _haggle(self, purchase: Purchase, remembered: Terms | None) -> Reply:
        """Send the request, and again with a new signature if a 402 asks for other terms."""
        reply = self._send(purchase)
        for _ in range(_SIGNINGS):
            challenge = read_challenge(reply.headers, reply.body) if reply.status == 402 else None
            if challenge is None:
                break
            terms = purchase.terms
            asked = pinned_terms(challenge, self.network, purchase.agent.pay_to, purchase.ceiling)
            # Remembered terms can be out of date in more than their offer.
            if terms and (asked == terms if terms is remembered else asked.offer == terms.offer):
                break  # it has turned down the very terms that it asks for
            self._sign(purchase, asked)
            reply = self._send(purchase)
        return reply

    def _sign(self, purchase: Purchase, terms: Terms) -> None:
        signed = sign_transfer(self.wallet, self.network, purchase.authorize(terms))
        # Only the URL is echoed: Coinbase's facilitator refuses a long description. And a GET
        # seller's has its query in it, which is one caller's data and not the next's.
        named = terms.resource if purchase.message.method == "POST" else None
        resource = ResourceInfo(url=named.url if named else purchase.agent.url)
        payload = signed.payload(
            terms.offer, resource, terms.identify(signed.authorization.nonce[2:])
        )
        purchase.terms, purchase.payment = terms, {"PAYMENT-SIGNATURE": wire.encode_header(payload)}

    def _send(self, purchase: Purchase) -> Reply:
        message, terms, headers = purchase.message, purchase.terms, purchase.payment
        if terms and purchase.agent.auth == "shield":
            url = terms.resource.url if terms.resource else purchase.agent.url
            headers = headers | shield_headers(
                self.wallet, self.network, url, terms.price, message.body, self.clock.now()
            )
        purchase.sent = True
        return self.http.send(
            message.method,
            message.url,
            body=message.body,
            headers=headers,
            deadline=purchase.deadline,
            max_bytes=limits.AGENT_BODY_BYTES,
        )
