"""A wallet that pays with the official x402 client."""

import httpx
from eth_account import Account
from x402 import x402ClientSync
from x402.http.utils import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm.exact import ExactEvmClientScheme
from x402.mechanisms.evm.signers import EthAccountSigner

FUNDS = 1_000_000

http = httpx.Client(trust_env=False, timeout=30)


def envelope(payload):
    return {"distill_version": "1.0", "agent_id": "54366", "session_id": "s-1", "payload": payload}


class Buyer:
    def __init__(self, market, funds=FUNDS):
        self.account = Account.create()
        self.address = self.account.address
        self._market, self._funds = market, funds
        self._client = x402ClientSync()
        self._client.register("eip155:8453", ExactEvmClientScheme(EthAccountSigner(self.account)))
        market.fund(self.address, funds)

    @property
    def spent(self):
        return self._funds - self._market.balance(self.address)

    def quote(self, url, method="POST"):
        return decode_payment_required_header(http.request(method, url).headers["payment-required"])

    def payment(self, url, method="POST"):
        return self._client.create_payment_payload(self.quote(url, method))

    def payment_header(self, url, method="POST"):
        return {"payment-signature": encode_payment_signature_header(self.payment(url, method))}

    def call(self, agent, payload):
        url = self._market.agents[agent]
        return http.post(url, json=envelope(payload), headers=self.payment_header(url))

    def output(self, agent, payload):
        return self.call(agent, payload).json()["output"]["output"]

    def facilitator_request(self):
        """The body of a /verify or /settle, for a new payment to Trace."""
        payment = self.payment(self._market.agents["trace"])
        wire = payment.model_dump(by_alias=True, exclude_none=True)
        return {"x402Version": 2, "paymentPayload": wire, "paymentRequirements": wire["accepted"]}
