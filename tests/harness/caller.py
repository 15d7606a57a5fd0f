"""Someone with a wallet of their own, who signs with the official x402 client."""

import time

import httpx
from eth_account import Account
from x402 import x402ClientSync
from x402.http import decode_payment_required_header
from x402.mechanisms.evm.exact import ExactEvmScheme
from x402.mechanisms.evm.signers import EthAccountSigner

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.http import Http
from pipeline_core.money.facilitator import Facilitator
from pipeline_core.money.sending import send_transfer
from pipeline_core.money.transfer import Transfer
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.signing import KeySigner
from tests.harness.proxy import encode

LOG = "[2026-06-02 10:00:01] fetch_data completed in 340ms. Tokens: 1200. USDC: 0.02. Status: OK"
TRACE = {"pipeline": ["trace"], "payload": {"log": LOG}}
TRACE_FORGE = {"pipeline": ["trace", "forge"], "payload": {"log": LOG}}
SHIELD_INPUT = {
    "request": {
        "url": "https://api.example.com/txns",
        "description": "raw txns",
        "metadata": {"email": "a@b.com"},
    },
    "payment_requirements": {
        "scheme": "exact",
        "network": "eip155:8453",
        "maxAmountRequired": "20000",
        "asset": "0x8335…2913",
        "payTo": "0x104b…388A",
    },
}
ENDED = ("completed", "partial", "failed")

_http = httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(max_connections=None))


def eventually(probe, seconds=90):
    """The first true value of `probe()`. The limit only stops a hang; it asserts no speed."""
    deadline, pause = time.time() + seconds, 0.03
    while not (value := probe()):
        assert time.time() < deadline, "gave up waiting"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)
    return value


class Caller:
    def __init__(self, sandbox, funds=1_000_000, account=None):
        self.sandbox, self.funds = sandbox, funds
        self.account = account or Account.create()
        self.address = self.account.address
        sandbox.market.fund(self.address, funds)
        self._x402 = x402ClientSync()
        self._x402.register("eip155:8453", ExactEvmScheme(EthAccountSigner(self.account)))

    @property
    def spent(self):
        return self.funds - self.sandbox.market.balance(self.address)

    def request(self, method, route, **options):
        url = f"{self.sandbox.api_url}/entrypoints/pipeline/{route}"
        return _http.request(method, url, **options)

    def post(self, body, payment=None, headers=None, route="invoke"):
        """`body` is JSON, or bytes to send as they are."""
        paying = {"PAYMENT-SIGNATURE": encode(payment)} if payment else {}
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        return self.request("POST", route, headers=paying | (headers or {}), **content)

    def sign(self, body=TRACE, **terms):
        """A payment for the 402 that `body` gets, with any of its terms changed first."""
        challenge = self.post(body)
        assert challenge.status_code == 402, challenge.text
        required = decode_payment_required_header(challenge.headers["payment-required"])
        required.accepts = [required.accepts[0].model_copy(update=terms)]
        payment = self._x402.create_payment_payload(required)
        return payment.model_dump(by_alias=True, exclude_none=True)

    def transfer(self, to, amount, nonce):
        """Spend a nonce behind the service's back."""
        now = int(time.time())
        fields = {"payer": self.address, "payee": to, "amount": amount, "nonce": nonce}
        transfer = Transfer(network=BASE.id, **fields, signed_at=now, valid_before=now + 60)
        facilitator = Facilitator(Http(), self.sandbox.market.facilitator_url, Clock())
        return send_transfer(transfer, KeySigner(self.account.key), facilitator)

    def buy(self, body, headers=None):
        return self.post(body, self.sign(body), headers)

    def submit(self, body):
        answer = self.buy(body)
        assert answer.status_code == 200, answer.text
        return answer.json()["task_id"]

    def poll(self, task_id, follow_redirects=True):
        return self.request("GET", f"status/{task_id}", follow_redirects=follow_redirects)

    def wait(self, task_id, until=lambda status: status["status"] in ENDED):
        return eventually(lambda: until(status := self.poll(task_id).json()) and status)

    def run(self, body):
        return self.wait(self.submit(body))
