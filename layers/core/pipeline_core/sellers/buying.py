"""Calling one agent and paying it, with retries that can never pay twice."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from x402.schemas import ResourceInfo, SettleResponse

from pipeline_core.domain.account import Paid, Settlement, Unknown
from pipeline_core.infra.http import BadBody, Http, HttpFailure, Reply, TimedOut, Unreachable
from pipeline_core.planning import messages
from pipeline_core.planning.messages import Message
from pipeline_core.planning.registry import Agent
from pipeline_core.protocol import limits, wire
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.networks import HASH_PATTERN, Network
from pipeline_core.protocol.signing import Signer, sign_transfer
from pipeline_core.protocol.terms import Terms, pinned_terms, read_challenge
from pipeline_core.sellers.shield import shield_headers

_RETRY_SECONDS = (0.25, 0.5, 1, 2, 4)
_SIGNINGS = 2  # in answer to a 402: once, and once more if the terms change meanwhile


@dataclass
class Call:
    agent: Agent
    message: Message
    budget: int
    deadline: float
    # Writes an authorization for these terms to the ledger. Nothing is signed before it returns.
    authorize: Callable[[Terms], wire.Authorization]
    in_doubt: bool = False  # a paid request went out, and the agent's own answer never came back


@dataclass(frozen=True)
class Answer:
    body: bytes
    settlement: Settlement  # by the agent's own account


@dataclass(frozen=True)
class Buyer:
    http: Http
    wallet: Signer
    network: Network
    # Each URL's last terms, so that a warm function pays with its first request.
    _remembered: dict[tuple[str, str | None], Terms] = field(default_factory=dict)

    def buy(self, call: Call) -> Answer:
        seller = call.agent.url, call.agent.pay_to
        remembered = self._remembered.pop(seller, None)
        terms = remembered if remembered and remembered.price <= call.budget else None
        reply = self._exchange(call, terms)
        for _ in range(_SIGNINGS):
            if reply.status != 402 or (challenge := read_challenge(reply)) is None:
                break
            asked = pinned_terms(challenge, self.network, call.agent.pay_to, call.budget)
            # Remembered terms can be out of date in more than their offer.
            if terms and (asked == terms if terms is remembered else asked.offer == terms.offer):
                break  # it has turned down the very terms that it asks for
            terms = asked
            reply = self._exchange(call, terms)
        if not reply.ok:
            raise _failure(reply)
        if terms is None:
            return Answer(reply.body, Unknown())
        self._remembered[seller] = terms
        receipt = _receipt(reply)
        paid = receipt and receipt.success and re.fullmatch(HASH_PATTERN, receipt.transaction)
        return Answer(reply.body, Paid(paid[0], terms.price) if paid else Unknown())

    def _exchange(self, call: Call, terms: Terms | None) -> Reply:
        """Send the request until it gets an answer that is not a passing fault."""
        payment = self._payment(call, terms) if terms else {}
        for pause in (*_RETRY_SECONDS, None):
            try:
                reply = self._send(call, payment | self._second_signature(call, terms))
            except BadBody as problem:
                raise StepFailure("bad_reply", f"The agent's answer {problem}") from None
            except HttpFailure as problem:
                call.in_doubt |= bool(payment) and not isinstance(problem, Unreachable)
                failure, asked = _no_answer(problem, call.agent), 0.0
            else:
                if reply.status != 429 and reply.status < 500:
                    return reply
                call.in_doubt |= bool(payment) and reply.status > 500  # a proxy's, perhaps
                failure, asked = _failure(reply), reply.retry_after
            if pause is None or time.time() + max(pause, asked) >= call.deadline:
                break
            time.sleep(max(pause, asked))
        raise failure

    def _send(self, call: Call, headers: dict[str, str]) -> Reply:
        return self.http.send(
            call.message.method,
            call.message.url,
            body=call.message.body,
            headers=headers,
            deadline=call.deadline,
            max_bytes=limits.AGENT_BODY_BYTES,
        )

    def _payment(self, call: Call, terms: Terms) -> dict[str, str]:
        signed = sign_transfer(self.wallet, self.network, call.authorize(terms))
        # Only the URL is echoed: Coinbase's facilitator refuses a long description. And a GET
        # seller's has its query in it, which is one caller's data and not the next's.
        named = terms.resource if call.message.method == "POST" else None
        resource = ResourceInfo(url=named.url if named else call.agent.url)
        payload = signed.payload(
            terms.offer, resource, terms.identify(signed.authorization.nonce[2:])
        )
        return {"PAYMENT-SIGNATURE": wire.encode_header(payload)}

    def _second_signature(self, call: Call, terms: Terms | None) -> dict[str, str]:
        if terms is None or call.agent.auth != "shield":
            return {}
        url = terms.resource.url if terms.resource else call.agent.url
        return shield_headers(self.wallet, self.network, url, terms.price, call.message.body)


def _no_answer(problem: HttpFailure, agent: Agent) -> StepFailure:
    if isinstance(problem, TimedOut):
        return StepFailure(
            "agent_timeout", f"The agent timed out after {agent.timeout_seconds:g} s"
        )
    return StepFailure("agent_unreachable", f"No answer from agent: {problem}")


def _receipt(reply: Reply) -> SettleResponse | None:
    with suppress(ValueError):
        return wire.decode_header(reply.headers.get("payment-response", ""), SettleResponse)
    return None


def _failure(reply: Reply) -> StepFailure:
    """A failed settlement's reason is in the receipt, and a failed verification's in the terms."""
    receipt, challenge = _receipt(reply), read_challenge(reply)
    reason = (
        (receipt and receipt.error_reason)
        or (challenge and challenge.error)
        or messages.explain(reply.body)
    )
    message = f"HTTP {reply.status} from agent" + (f": {reason}" if reason else "")
    return StepFailure(f"http_{reply.status}", message)
