"""A wallet that the stack can't sign with stops a deployment, and is noticed afterwards."""

import json
import time

import pytest
from aws_lambda_powertools.utilities.parameters import SecretsProvider
from botocore.exceptions import ClientError
from eth_account import Account

from distill_pipeline.sandbox import SandboxError
from pipeline_core.infra import aws
from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.money.check_wallet import CheckWallet
from pipeline_core.money.wallet import open_wallet
from tests.harness.clock import FakeClock
from tests.harness.proxy import proxy_to, replying
from tests.harness.rig import open_rig
from tests.stack.template import properties

WALLET, OTHER = Account.create(), Account.create()
KEY = WALLET.key.hex()
DENIED = ClientError({"Error": {"Code": "AccessDeniedException"}}, "GetSecretValue")
SCHEDULED = json.loads(properties("WalletCheckSchedule")["Targets"][0]["Input"])


def test_a_secret_that_the_stack_cannot_read_fails_the_deployment():
    def parameters(emulator):
        secrets = emulator.client("secretsmanager")
        arn = secrets.create_secret(Name="wallet", SecretString=KEY)["ARN"]
        secrets.delete_secret(SecretId=arn, ForceDeleteWithoutRecovery=True)
        return {"WalletSecretArn": arn, "WalletAddress": WALLET.address}

    with pytest.raises(SandboxError, match="can't read WalletSecretArn"), open_rig(parameters):
        pass


@pytest.fixture
def check(monkeypatch):
    """Run the check while Secrets Manager gives these answers, the last one for ever."""

    def run(event, *answers):
        left = list(answers)

        class Secrets:
            def get_secret_value(self, **_):
                answer = left.pop(0) if len(left) > 1 else left[0]
                if isinstance(answer, Exception):
                    raise answer
                return {"SecretString": answer}

        monkeypatch.setattr(aws, "_secrets", lambda: SecretsProvider(boto3_client=Secrets()))
        settings = Settings.model_construct(wallet_secret_arn="arn", wallet_address=WALLET.address)
        check = CheckWallet(lambda: open_wallet(settings), Http(), FakeClock(time.time()))
        return check() if event == SCHEDULED else check.for_cloudformation(event)

    return run


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        (DENIED, "AccessDeniedException"),
        (OTHER.key.hex(), f"the secret's key is {OTHER.address}"),
        (json.dumps({"key": KEY}), "64 hex digits"),
        (KEY[:-2], "64 hex digits"),
    ],
    ids=["denied", "another key", "JSON", "cut short"],
)
def test_the_scheduled_check_counts_a_bad_secret_and_never_quotes_it(check, capsys, secret, words):
    problem = check(SCHEDULED, secret)
    printed = capsys.readouterr().out
    assert words in problem
    assert '"WalletCheckFailures":[1.0]' in printed
    assert KEY[:20] not in problem + printed


@pytest.mark.parametrize(
    ("request_type", "answers", "status"),
    [
        ("Create", [DENIED, DENIED, KEY], "SUCCESS"),
        ("Update", [DENIED], "FAILED"),
        ("Delete", [DENIED], "SUCCESS"),
    ],
)
def test_cloudformation_hears_of_a_refusal_only_if_it_lasts(check, request_type, answers, status):
    ids = {"StackId": "s", "RequestId": "r", "LogicalResourceId": "WalletCheck"}
    with proxy_to() as bucket:
        bucket.behave = replying(200)
        check({"RequestType": request_type, "ResponseURL": bucket.url, **ids}, *answers)
    [seen] = bucket.seen
    assert seen.json.items() >= {"Status": status, **ids}.items()
