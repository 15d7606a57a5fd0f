"""run, status, quote and agents list."""

import json
import re
import shlex
import signal
import subprocess
import sys
import threading
from unittest import mock

import pytest
from eth_account import Account

from distill_pipeline import Client
from tests.harness import answers, proxy
from tests.harness.caller import LOG, eventually
from tests.harness.command import started

TRACE = ("trace", "--set", f"log={LOG}")
HOSTILE = "\x1b]0;title\x07\x9b2J\u202e[bold red]x[/nothing]:smile:\r\nReceipts"


def test_a_piped_run_prints_price_steps_result_and_receipts_plainly(pipeline, caller):
    ran = pipeline("run", "trace", "forge", "--set", f"log={LOG}")

    status = caller.poll(re.search(r"Task +(\S+)", ran.out)[1]).json()
    assert (ran.code, ran.err, caller.spent) == (0, "", 30000)
    assert ran.out.startswith("Price  0.03 USDC on Base\n")
    assert re.search(r"trace +completed +[\d.]+ s +0.01 USDC\n.*forge +completed", ran.out)
    assert status["final_output"]["contract_payload"] in ran.out
    assert all(paid["payment"]["transaction"] in ran.out for paid in [status, *status["steps"]])
    assert "\x1b" not in ran.out


def test_a_metered_run_gives_the_lists_result_for_less(pipeline, caller):
    metered = json.loads(pipeline("run", *TRACE, "--metered", "--json").out)
    assert (metered["status"], caller.spent) == ("completed", 13250)
    assert metered["final_output"]["summary"]


@pytest.mark.parametrize("verb", ["quote", "run", "sign"])
def test_the_quotes_warning_is_shown_before_any_payment(command, service, monkeypatch, verb):
    monkeypatch.setenv("PIPELINE_PRIVATE_KEY", answers.KEY)
    quote = {**answers.SALE, "cost": 1, "steps": [], "warnings": ["A workflow costs less."]}
    service.script(proxy.replying(200, quote), answers.CHALLENGE)
    with mock.patch.object(Client, "send", side_effect=KeyboardInterrupt):
        ran = command(verb, "trace", "--url", service.url)
    assert "Warning: A workflow costs less." in (ran.err if verb == "sign" else ran.out)


def test_a_metered_name_may_be_a_published_workflow(command, service):
    no_agent = proxy.replying(400, {"error": "No such agent.", "code": "unknown_agent"})
    service.script(no_agent, answers.listing("price"), answers.QUOTED)
    assert command("quote", "price", "--metered", "--url", service.url).code == 0
    assert service.seen[-1].json["workflow"] == "price"


def test_json_output_is_the_status_alone(pipeline, caller):
    ran = pipeline("run", *TRACE, "--json", "--session-id", "café")
    status = json.loads(ran.out)

    assert (status["status"], status["session_id"]) == ("completed", "café")
    assert status["task_id"] in ran.err
    assert json.loads(pipeline("status", status["task_id"], "--json").out)["steps"][0]["output"]


@pytest.mark.parametrize(
    ("broken", "code", "word"), [("forge", 3, "Partial"), ("trace", 4, "Failed")]
)
def test_the_exit_code_tells_partial_from_failed(pipeline, rig, broken, code, word):
    rig[broken].behave = proxy.replying(400, {"error": "no"})
    ran = pipeline("run", "trace", "forge", "--set", f"log={LOG}")

    assert ran.code == code
    assert f"{word} at {broken}: HTTP 400" in ran.out
    assert "refund to you" in ran.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trase", "--set", "log=x"], 'Did you mean "trace"'),
        (["trace"], '"log"'),
        ([*TRACE, "--max-price", "0.029"], "over the cap of 0.029 USDC"),
        ([*TRACE, "--max-price", "1e3"], "such as 0.05"),
        ([*TRACE, "--url", "example.com"], "https://"),
        ([*TRACE, "--idempotency-key", "é"], "printable ASCII"),
        ([*TRACE, "--keystore", "absent.json"], "keystore file can't be read"),
        (["trace", "--set", "log"], "NAME=TEXT"),
        (["trace", "--set", "log:={"], "--set log is not valid JSON"),
        (["trace", "--payload", "absent.json"], "absent.json can't be read"),
        (["trace", "--set", "log=@~no-such-user/a"], "~no-such-user/a can't be read"),
        (["trace", "--payload", "-"], "Standard input is not valid JSON"),
    ],
)
def test_a_refusal_is_one_line_and_exit_code_2(pipeline, api, arguments, message):
    ran = pipeline("run", *arguments)
    assert (ran.code, ran.out, ran.err.count("\n"), api.paid) == (2, "", 1, [])
    assert message in ran.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_arrive_with_their_numbers_and_text_unchanged(pipeline, api, tmp_path, encoding):
    numbers = "[1.10,1e400,0.30000000000000000004,123456789012345678901234567890,-0]"
    (tmp_path / "payload").write_text(f'{{\n"n": {numbers}\n}}\n', encoding, newline="\r\n")
    (tmp_path / "log").write_text("café\nbar\r", encoding, newline="\r\n")
    files = ["--payload", tmp_path / "payload", "--set", f"log=@{tmp_path / 'log'}"]

    assert pipeline("quote", "trace", *files, "--set", "m:=2.50").code == 0
    assert f'{{"n":{numbers},"log":"café\\nbar\\n","m":2.50}}'.encode() in api.seen[0].body


@pytest.mark.parametrize("name", ["run.log", "it's a.log", "~/run.log"])
def test_a_forgotten_at_sign_is_refused_and_both_corrections_work(
    pipeline, api, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / name.removeprefix("~/")).write_text("contents")
    ran = pipeline("run", "trace", "--set", f"log={name}")
    assert (ran.code, ran.err.count("\n"), api.seen) == (2, 1, [])

    for correction in re.findall(r"`(.+?)`", ran.err):
        assert pipeline("quote", "trace", *shlex.split(correction)).code == 0
    assert [seen.json["payload"]["log"] for seen in api.seen] == ["contents", name]


def test_a_json_file_without_its_at_sign_is_named_as_the_cause(pipeline, tmp_path):
    (rows := tmp_path / "rows.json").write_text("[]")
    ran = pipeline("run", "refine", "--set", f"data:={rows}")
    assert (ran.code, f"data:=@{rows}" in ran.err) == (2, True)


def test_text_that_names_no_file_is_sent_as_it_is(pipeline, api):
    fields = {"log": "x" * 5000, "folder": ".", "empty": "", "about": "~5 minutes"}
    assert pipeline("quote", "trace", *(f"--set={k}={v}" for k, v in fields.items())).code == 0
    assert api.seen[0].json["payload"] == fields


def test_the_listing_shows_the_values_that_an_input_allows(pipeline):
    assert "format (auto | plaintext | json | " in pipeline("agents", "list").out


def test_a_fault_of_ours_while_paying_is_mended_by_running_again(pipeline, caller):
    def send(client, order):
        really_send(client, order)
        raise ValueError

    really_send = Client.send
    with mock.patch.object(Client, "send", send):
        lost = pipeline("run", *TRACE)
    found = pipeline("run", *TRACE)
    assert (lost.code, found.code, caller.spent) == (5, 0, 30000)


def test_a_fault_of_ours_after_payment_names_the_task(pipeline, api):
    with mock.patch.object(Client, "watch", side_effect=ValueError):
        lost = pipeline("run", *TRACE)
    task_id = re.search(r"pipeline status (\S+) --wait", lost.err)[1]
    assert (lost.code, pipeline("status", task_id, "--wait").code) == (5, 0)


def test_a_payload_can_be_piped_in_and_a_step_wired(pipeline):
    step = '{"agent": "trace", "from": {"log": "/payload/text"}}'
    ran = pipeline("quote", step, "--payload", "-", stdin=b'{"text": "x"}')
    assert ran.code == 0
    assert re.search(r"log +\S*payload.text", ran.out)


@pytest.mark.parametrize("mode", ["pipe", "terminal", "json"])
def test_an_agents_text_cannot_drive_the_terminal(pipeline, rig, monkeypatch, mode):
    envelope = {"distill_version": "1.0", "status": "ok", "output": {HOSTILE: HOSTILE}}
    rig["trace"].on_paid(
        proxy.rewriting(lambda _: json.dumps(envelope, ensure_ascii=False)),
        proxy.replying(400, {"error": HOSTILE}),
    )
    if mode == "terminal":
        monkeypatch.setenv("TTY_COMPATIBLE", "1")
    ran = pipeline("run", "trace", *TRACE, *["--json"] * (mode == "json"))

    assert ran.code == 3
    assert "[bold red]x[/nothing]:smile:" in ran.out
    assert not re.search("\x1b]|[\x07\x9b\u202e]", ran.out + ran.err)


def test_a_keystore_pays_and_a_wrong_password_shows_no_secret(pipeline, rig, tmp_path, monkeypatch):
    owner, keystore = rig.caller(), tmp_path / "key.json"
    keystore.write_text(json.dumps(Account.encrypt(owner.account.key, "sesame", "pbkdf2", 2)))
    monkeypatch.setenv("PIPELINE_KEYSTORE_PASSWORD", "barley")
    wrong = pipeline("run", *TRACE, "--keystore", keystore)
    monkeypatch.setenv("PIPELINE_KEYSTORE_PASSWORD", "sesame")
    right = pipeline("run", *TRACE, "--keystore", keystore)

    assert (wrong.code, right.code, owner.spent) == (2, 0, 30000)
    assert "password is wrong" in wrong.err
    assert "barley" not in wrong.err


def test_an_unknown_outcome_is_settled_by_running_again(pipeline, api, caller):
    api.on_paid(*[proxy.then(proxy.dropping)] * 5)
    lost = pipeline("run", *TRACE)
    found = pipeline("run", *TRACE)
    assert (lost.code, found.code, caller.spent) == (5, 0, 30000)


def test_ctrl_c_after_payment_prints_the_task_id(pipeline, rig, api):
    gate = threading.Event()
    rig["trace"].on_paid(lambda seen, forward: gate.wait(90) and forward())
    with started("run", *TRACE) as process:
        eventually(lambda: any(seen.method == "GET" for seen in api.seen))
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    task_id = re.search(r"pipeline status (\S+) --wait", err)[1]
    unfinished = pipeline("status", task_id)
    gate.set()

    assert (process.returncode, unfinished.code) == (130, 5)
    assert pipeline("status", task_id, "--wait").code == 0


def test_ctrl_c_during_payment_is_mended_by_running_again(pipeline, api, caller):
    gate = threading.Event()
    api.on_paid(proxy.then(lambda seen, forward: gate.wait(90) and forward()))
    with started("run", *TRACE) as process:
        eventually(lambda: caller.spent)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    gate.set()
    assert "Run the same command again" in err
    found = pipeline("run", *TRACE)

    assert (process.returncode, found.code, caller.spent) == (130, 0, 30000)


def test_a_reader_that_leaves_after_payment_does_not_lose_the_task(pipeline, rig):
    gate = threading.Event()
    rig["trace"].on_paid(lambda seen, forward: gate.wait(90) and forward())
    with started("run", *TRACE) as process:
        next(line for line in process.stdout if line.startswith("Task"))
        process.stdout.close()
        gate.set()
        err = process.stderr.read()
        assert process.wait() == 5
    assert pipeline("status", re.search(r"status (\S+) --wait", err)[1], "--wait").code == 0


def test_the_free_commands_need_no_key(pipeline, monkeypatch):
    monkeypatch.delenv("PIPELINE_PRIVATE_KEY")

    assert re.search(r"trace +0.01 USDC\n.*\n +needs +log", pipeline("agents", "list").out)
    assert json.loads(pipeline("quote", *TRACE, "--json").out)["price"] == 30000
    assert pipeline("status", "unknown").code == 1
    assert "PIPELINE_PRIVATE_KEY" in pipeline("run", *TRACE).err


def test_importing_the_package_and_its_command_loads_no_heavy_library():
    script = "import sys, distill_pipeline.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"boto3", "eth_account", "httpx", "pydantic", "x402"} & set(loaded)
