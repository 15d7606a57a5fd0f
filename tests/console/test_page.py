"""The page that GET / answers with, and the sandbox's wallet behind it."""

import json
import re
from urllib.parse import unquote

import boto3
import pytest
from eth_account import Account

from distill_pipeline.sandbox.market.chain import Chain
from distill_pipeline.sandbox.market.wallet import wallet_app
from distill_pipeline.sandbox.stack import PROJECT
from pipeline_core.api.discovery.console import GetConsole
from pipeline_core.infra import aws
from pipeline_core.infra.blobs import Blobs

FOLDER = PROJECT / "functions/discovery/console"


def get(public_url="https://pay.example", folder=FOLDER, link_to=lambda key: "https://s3.example/"):
    answer = GetConsole(folder, public_url, link_to)()
    directives = answer.headers["Content-Security-Policy"].split("; ")
    return answer.body, dict(directive.split(" ", 1) for directive in directives)


def modules_in(page):
    imports = json.loads(re.search(r'"importmap"[^>]*>(.*?)</script>', page, re.S)[1])["imports"]
    return {name: unquote(url.partition(",")[2]) for name, url in imports.items()}


def test_a_deployed_page_may_reach_only_its_api_and_its_own_bucket(monkeypatch):
    s3 = boto3.client("s3", region_name="eu-west-1", config=aws._S3_CONFIG)
    monkeypatch.setattr(aws, "s3", lambda: s3)
    _, policy = get(link_to=Blobs("results").link)

    assert policy["default-src"] == "'none'"
    assert policy["connect-src"] == "'self' https://results.s3.eu-west-1.amazonaws.com"


def test_only_a_page_on_loopback_may_reach_a_test_wallet():
    assert get("http://127.0.0.1:4566/stage")[1]["connect-src"].endswith(" http://127.0.0.1:*")
    assert "127.0.0.1" not in get("https://127.0.0.1.example")[1]["connect-src"]


def test_each_answer_has_a_nonce_of_its_own():
    console = GetConsole(FOLDER, "https://pay.example", lambda key: "https://s3.example/")
    nonces = []
    for answer in (console(), console()):
        [nonce] = set(re.findall(r'nonce="([^"]+)"', answer.body))
        assert f"script-src 'nonce-{nonce}';" in answer.headers["Content-Security-Policy"]
        nonces.append(nonce)
    assert nonces[0] != nonces[1]


def test_every_module_that_is_imported_is_in_the_page():
    modules = modules_in(get()[0])
    imports = re.compile(r'^(?:import .*|\}) from "(.*)";$', re.M)
    imported = {name for source in modules.values() for name in imports.findall(source)}
    in_snippets = {"@x402/evm", "@x402/fetch", "viem/accounts"}
    assert imported - in_snippets == modules.keys() - {"console/main.js"}


def test_a_module_arrives_whole_whatever_it_holds(tmp_path):
    source = 'const odd = "</script><!-- #?%41 $nonce \\ é";\n'
    (tmp_path / "index.html").write_bytes((FOLDER / "index.html").read_bytes())
    (tmp_path / "odd.js").write_text(source, encoding="utf-8")
    assert modules_in(get(folder=tmp_path)[0])["console/odd.js"].startswith(source)


def test_nothing_is_read_or_signed_until_the_page_is_asked_for(tmp_path):
    console = GetConsole(tmp_path / "missing", "https://pay.example", pytest.fail)
    with pytest.raises(pytest.fail.Exception):
        console()


def test_the_test_wallet_answers_only_for_the_key_that_it_is_given():
    account, wallet = Account.create(), wallet_app(Chain({})).test_client()
    asking = {"method": "eth_requestAccounts"}

    answer = wallet.post("/", json=asking | {"key": account.key.to_0x_hex()})
    assert answer.json == {"result": [account.address]}
    for body in (asking, asking | {"key": "0xsecret"}, ["no object"]):
        answer = wallet.post("/", json=body)
        assert answer.json["error"]["code"] == -32602
        assert "secret" not in answer.text
