"""What the stack's parameters change: caps, prices, refunds, expiry, and whose keys are used."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from eth_account import Account

from distill_pipeline.sandbox import SandboxError
from distill_pipeline.sandbox.market import sample_rows
from distill_pipeline.sandbox.sandbox import WALLET_FUNDS
from pipeline_core.protocol.webhooks import distill_signature
from tests.harness.caller import LOG, TRACE, TRACE_FORGE, eventually
from tests.harness.proxy import replying, then
from tests.harness.rig import open_rig

# It costs 40000, so at the flat price it takes 10000 of subsidy.
COSTLY = {"pipeline": ["trace", "forge", "trace"], "payload": {"log": LOG}}
GATED = {"pipeline": ["trace", "forge"], "payload": {"log": "hello"}}


class TestSubsidyAndRefunds:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_rig(cls):
        parameters = {"DailySubsidyCap": "30000", "AuthorizationSeconds": "15"}
        with open_rig(parameters) as opened:
            yield opened

    def test_the_daily_cap_holds_under_concurrency_and_counts_only_what_is_spent(self, rig, caller):
        unspent = caller.run({**COSTLY, "payload": GATED["payload"]})
        assert rig.closed_account(unspent["task_id"]).subsidy_spent == 0

        buyer = rig.caller()
        payments = [buyer.sign(COSTLY) for _ in range(8)]
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda payment: buyer.post(COSTLY, payment), payments))

        assert sorted(answer.status_code for answer in answers) == [200] * 3 + [503] * 5
        assert buyer.spent == 3 * 30000
        for answer in answers:
            if answer.status_code == 200:
                rig.closed_account(buyer.wait(answer.json()["task_id"])["task_id"])
        refused = buyer.buy(COSTLY)
        assert refused.json()["code"] == "subsidy_cap_reached"
        assert 0 < int(refused.headers["retry-after"]) <= 86400
        assert buyer.run(TRACE_FORGE)["status"] == "completed"  # it needs no subsidy

    def test_a_refund_waits_until_an_unused_authorization_has_expired(self, rig, caller):
        rig["trace"].on_paid(replying(400))
        task_id = caller.run(TRACE)["task_id"]
        valid_before = int(rig["trace"].paid[0].payment["payload"]["authorization"]["validBefore"])

        account = rig.closed_account(task_id)
        assert account.refund.signed_at >= valid_before
        status = caller.poll(task_id).json()
        assert status["steps"][0]["payment"]["status"] == "unpaid"
        assert status["payment"]["refund"] == {
            "status": "paid",
            "amount": 28000,
            "transaction": account.refund.transaction,
        }
        assert caller.spent == 2000

    def test_an_agent_that_collects_late_is_deducted_from_the_refund(self, rig, caller):
        held = []
        rig["trace"].on_paid(
            lambda seen, forward: held.append(forward) or replying(400)(seen, forward)
        )
        task_id = caller.run(TRACE)["task_id"]
        assert held[0]().status_code == 200

        assert (rig.closed_account(task_id).refunded, caller.spent) == (18000, 12000)

    def test_a_refund_is_sent_once_through_lost_answers_and_rival_attempts(self, rig, caller):
        def refunding(seen):
            return (
                seen.path.endswith("settle")
                and seen.json["paymentRequirements"]["payTo"] == caller.address
            )

        rig["facilitator"].script(replying(500), then(replying(500)), when=refunding)
        task_id = caller.run(GATED)["task_id"]
        with ThreadPoolExecutor(3) as pool:
            accounts = list(pool.map(rig.closed_account, [task_id] * 3))

        assert [account.refunded for account in accounts] == [18000] * 3
        assert caller.spent == 12000


def test_a_refund_too_small_for_the_facilitator_is_topped_up_and_the_reason_logged():
    def refusing_dust(seen, forward):
        dust = seen.body and int(seen.json["paymentRequirements"]["amount"]) < 1000
        return (
            replying(400, {"errorReason": "amount_too_low"})(seen, forward) if dust else forward()
        )

    with open_rig({"Price": "12500"}) as rig:
        rig["facilitator"].behave, caller = refusing_dust, rig.caller()
        account = rig.closed_account(caller.run(GATED)["task_id"])

        assert (account.refund_due, account.refunded, caller.spent) == (500, 1000, 11500)
        assert eventually(lambda: "HTTP 400 amount_too_low" in "".join(rig.logs()))


def test_an_amount_in_usdc_is_refused_as_a_parameter():
    with pytest.raises(SandboxError, match="MaxTaskCost"), open_rig({"MaxTaskCost": "0.06"}):
        pass


class TestAnOperatorsOwnKeysAndPolicies:
    WALLET, TREASURY, API_KEY = Account.create(), Account.create(), Ed25519PrivateKey.generate()

    @pytest.fixture(scope="class")
    @classmethod
    def shared_rig(cls):
        def parameters(emulator):
            def secret(name, value):
                return emulator.client("secretsmanager").create_secret(
                    Name=name, SecretString=value
                )["ARN"]

            key = cls.API_KEY.private_bytes_raw() + cls.API_KEY.public_key().public_bytes_raw()
            return {
                "WalletSecretArn": secret("wallet", cls.WALLET.key.to_0x_hex() + "\n"),
                "WalletAddress": cls.WALLET.address.lower(),
                "WebhookSecretArn": secret("webhook", "an existing secret"),
                "FacilitatorKeyId": "key-1",
                "FacilitatorKeySecret": base64.b64encode(key).decode(),
                "PayTo": cls.TREASURY.address,
                "PricingMode": "cost_plus",
                "RefundPolicy": "none",
                "TaskTtlSeconds": "8",
                "PublicUrl": "https://pipeline.example/",
            }

        with open_rig(
            parameters, agents={"refine": {"fetch": False}, "shield": {"enabled": False}}
        ) as opened:
            yield opened

    def test_an_existing_wallet_pays_the_agents_and_the_treasury_takes_the_revenue(
        self, rig, caller
    ):
        wallet, treasury = (rig.market.balance(a.address) for a in (self.WALLET, self.TREASURY))
        status = caller.run({**TRACE, "callback_url": "https://your-agent.com/hook"})

        assert status["status"] == "completed"
        assert rig.market.balance(self.WALLET.address) == wallet - 10000
        assert rig.market.balance(self.TREASURY.address) == treasury + 30000
        delivery = rig.market.inbox.wait(status["task_id"], 90)
        expected = distill_signature("an existing secret", delivery.body)
        assert delivery.headers["x-distill-signature"] == expected

    def test_each_facilitator_request_has_its_own_jwt(self, rig, caller):
        caller.submit(TRACE)
        for seen in rig["facilitator"].seen:
            token = seen.headers["authorization"].removeprefix("Bearer ")
            claims = jwt.decode(token, self.API_KEY.public_key(), ["EdDSA"], issuer="cdp")
            assert claims["uris"] == [f"POST {seen.headers['host']}{seen.path}"]
            assert claims["sub"] == jwt.get_unverified_header(token)["kid"] == "key-1"
        assert [seen.path for seen in rig["facilitator"].seen] == ["/verify", "/settle"]

    @pytest.mark.parametrize(("body", "price"), [(TRACE, 30000), (COSTLY, 45000)])
    def test_cost_plus_charges_the_cost_and_a_margin_above_the_flat_price(
        self, caller, body, price
    ):
        assert caller.post(body, route="quote").json()["price"] == price
        assert (caller.run(body)["status"], caller.spent) == ("completed", price)

    def test_with_refunds_off_a_failure_returns_nothing(self, rig, caller):
        status = caller.run(GATED)
        assert (status["status"], status["payment"]["refund"]) == ("partial", None)
        assert (rig.closed_account(status["task_id"]).refund, caller.spent) == (None, 35000)

    def test_the_public_url_is_the_one_advertised(self, caller):
        url = caller.post(TRACE).json()["resource"]["url"]
        assert url == "https://pipeline.example/entrypoints/pipeline/invoke"

    def test_a_disabled_agent_is_unknown(self, caller):
        assert caller.post({"pipeline": ["shield"]}).json()["code"] == "unknown_agent"

    def test_an_expired_task_is_404_and_a_retry_gets_410_with_the_receipt(self, rig, caller):
        body, key = (
            {"pipeline": ["refine"], "payload": {"data": sample_rows(200)}},
            {"Idempotency-Key": "k"},
        )
        payment = caller.sign(body)
        task_id = caller.post(body, payment, key).json()["task_id"]
        receipt = caller.wait(task_id)["payment"]
        eventually(lambda: caller.poll(task_id).status_code == 404)

        rig.sweep(time.time() + 2)
        objects = rig.aws("s3").list_objects_v2(Bucket=rig.resource("Bucket"), Prefix=task_id)
        assert (rig.task(task_id).kept, objects["KeyCount"]) == (None, 0)
        for retry in (caller.post(body, payment), caller.buy(body, key)):
            assert (retry.status_code, retry.json()["payment"]) == (410, receipt)
            assert "payment-response" in retry.headers
        assert caller.spent == 30000

    def test_a_wallet_too_low_for_a_task_and_what_it_owes_is_503(self, rig, caller):
        eventually(lambda: not rig.open_accounts())
        caller.account, caller.address = self.WALLET, self.WALLET.address
        spare = rig.market.balance(self.WALLET.address) - 15000
        caller.transfer(self.TREASURY.address, spare, "0x" + "01" * 32)

        buyer = rig.caller()
        rig["trace"].on_paid(replying(400))  # its unused authorization stays owed
        assert buyer.run(TRACE)["status"] == "failed"
        refused = buyer.buy(TRACE)
        assert (refused.status_code, refused.json()["code"]) == (503, "wallet_low")
        assert (refused.headers["retry-after"], buyer.spent) == ("60", 30000)

        rig.market.fund(self.WALLET.address, WALLET_FUNDS)
        assert buyer.run(TRACE)["status"] == "completed"
