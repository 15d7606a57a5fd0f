"""How the operator's commands find their region and credentials, seen from AWS's side."""

import hashlib
import json
import re

import pytest

from tests.harness.proxy import replying

TO = "0x" + "11" * 20
SESSION = "arn:aws:iam::000000000000:user/operator"
NO_STACK = (
    "<ErrorResponse><Error><Code>ValidationError</Code>"
    "<Message>Stack 'shop' does not exist</Message></Error></ErrorResponse>"
)


@pytest.fixture
def aws(command, service, monkeypatch):
    service.behave = replying(400, NO_STACK)
    monkeypatch.setenv("AWS_ENDPOINT_URL", service.url)
    monkeypatch.setenv("PIPELINE_STACK", "shop")
    return service


@pytest.fixture
def login(aws, monkeypatch, tmp_path):
    """The profile that `aws login` writes. Returns the path of its cached token."""
    (tmp_path / "config").write_text(f"[default]\nlogin_session = {SESSION}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_LOGIN_CACHE_DIRECTORY", str(tmp_path))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return tmp_path / f"{hashlib.sha256(SESSION.encode()).hexdigest()}.json"


def signed_with(aws):
    """The key's id and the region."""
    return re.search(
        r"Credential=(\w+)/\d+/([^/]+)", aws.seen[-1].headers["authorization"]
    ).groups()


@pytest.mark.parametrize(
    "words",
    [
        "doctor --region eu-west-1",
        "task 1 --region eu-west-1",
        "write-off 1 --region eu-west-1",
        "ledger --region eu-west-1",
        "wallet --region eu-west-1",
        f"wallet --region eu-west-1 withdraw {TO} 1",
        f"wallet withdraw {TO} 1 --region eu-west-1",
        "webhooks list --region eu-west-1",
        "webhooks redeliver --all --region EU-WEST-1",
    ],
)
def test_the_region_option_wins_over_the_environment(command, aws, monkeypatch, words):
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    ran = command(*words.split())

    assert signed_with(aws) == ("test", "eu-west-1")
    assert (ran.code, "stack shop in eu-west-1" in ran.err) == (1, True)


@pytest.mark.parametrize(("value", "region"), [("ap-south-1", "ap-south-1"), ("", "us-east-1")])
def test_aws_region_wins_over_aws_default_region(command, aws, monkeypatch, value, region):
    monkeypatch.setenv("AWS_REGION", value)
    command("doctor")
    assert signed_with(aws) == ("test", region)


def test_a_withdrawal_comes_from_the_stack_that_is_typed_and_not_the_exported_one(command, aws):
    command("wallet", "withdraw", TO, "1", "--stack", "other")
    assert b"StackName=other" in aws.seen[0].body


def test_no_region_at_all_names_the_option(command, aws, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    ran = command("doctor")
    assert (ran.code, "--region or AWS_REGION" in ran.err, aws.seen) == (2, True, [])


def test_the_credentials_of_aws_login_sign_the_requests(command, aws, login):
    keys = {"accessKeyId": "LOGGEDIN", "secretAccessKey": "test", "sessionToken": "test"}
    access = {**keys, "accountId": "000000000000", "expiresAt": "2999-01-01T00:00:00Z"}
    unused = dict.fromkeys(("refreshToken", "dpopKey", "clientId"), "test")
    login.write_text(json.dumps({"accessToken": access, **unused}))
    command("doctor")
    assert signed_with(aws) == ("LOGGEDIN", "us-east-1")


@pytest.mark.parametrize("profile", ["", f"[default]\nlogin_session = {SESSION}\n"])
def test_missing_credentials_name_aws_login(command, login, profile):
    login.with_name("config").write_text(profile)
    ran = command("doctor")
    assert (ran.code, ran.err.count("\n"), "aws login" in ran.err) == (1, 1, True)
