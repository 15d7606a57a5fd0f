"""A stack deployed with an operator's own keys, addresses and cap."""

import base64
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from eth_account import Account

from distill_pipeline.sandbox import SandboxError
from tests.harness.caller import TRACE
from tests.harness.rig import open_rig
from tests.harness.signatures import verify

pytestmark = pytest.mark.deep
WALLET, TREASURY, API_KEY = Account.create(), Account.create(), Ed25519PrivateKey.generate()


@pytest.fixture(scope="module")
def shared_rig():
    def parameters(emulator):
        def secret(name, value):
            secrets = emulator.client("secretsmanager")
            return secrets.create_secret(Name=name, SecretString=value)["ARN"]

        key = API_KEY.private_bytes_raw() + API_KEY.public_key().public_bytes_raw()
        return {
            "WalletSecretArn": secret("wallet", WALLET.key.to_0x_hex() + "\n"),
            "WalletAddress": WALLET.address.lower(),
            "WebhookSecretArn": secret("webhook", "an existing secret"),
            "FacilitatorKeyId": "key-1",
            "FacilitatorKeySecret": base64.b64encode(key).decode(),
            "PayTo": TREASURY.address,
            "DailySubsidyCap": "30000",
            "PublicUrl": "https://pipeline.example/",
        }

    with open_rig(parameters) as opened:
        yield opened


def test_an_existing_wallet_pays_the_agents_and_the_treasury_takes_the_revenue(rig, caller):
    wallet, treasury = (rig.market.balance(a.address) for a in (WALLET, TREASURY))
    status = caller.run({**TRACE, "callback_url": "https://your-agent.com/hook"})

    assert status["status"] == "completed"
    assert rig.market.balance(WALLET.address) == wallet - 10000
    assert rig.market.balance(TREASURY.address) == treasury + 30000
    assert verify(rig.market.inbox.wait(status["task_id"], 90), "an existing secret") == status


def test_each_facilitator_request_has_its_own_jwt(rig, caller):
    caller.submit(TRACE)
    for seen in rig["facilitator"].seen:
        token = seen.headers["authorization"].removeprefix("Bearer ")
        claims = jwt.decode(token, API_KEY.public_key(), ["EdDSA"], issuer="cdp")
        assert claims["uris"] == [f"POST {seen.headers['host']}{seen.path}"]
        assert claims["sub"] == jwt.get_unverified_header(token)["kid"] == "key-1"
    assert [seen.path for seen in rig["facilitator"].seen] == ["/verify", "/settle"]


def test_the_public_url_is_the_one_advertised(caller):
    url = caller.post(TRACE).json()["resource"]["url"]
    assert url == "https://pipeline.example/entrypoints/pipeline/invoke"


def test_the_daily_cap_holds_under_concurrency(caller):
    costly = {**TRACE, "pipeline": ["trace", "forge", "trace"]}  # 10000 over the price
    payments = [caller.sign(costly) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda payment: caller.post(costly, payment), payments))

    refused = [answer.json()["code"] for answer in answers if answer.status_code != 200]
    assert (refused, caller.spent) == (["subsidy_cap_reached"] * 5, 3 * 30000)


def test_an_amount_in_usdc_is_refused_as_a_parameter():
    with pytest.raises(SandboxError, match="MaxTaskCost"), open_rig({"MaxTaskCost": "0.06"}):
        pass
