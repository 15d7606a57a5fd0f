"""`pipeline sandbox` as a process, and what `pipeline demo` checks."""

import json
import os
import signal
import socket
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from eth_account import Account

from distill_pipeline import Client, PaymentRefused
from distill_pipeline.cli.app import CommandFailed
from distill_pipeline.cli.outputs.display import Display
from distill_pipeline.cli.sandbox.demo import demonstrate, demonstrate_workflow
from distill_pipeline.sandbox.emulator import SandboxError, free_port
from pipeline_core.language.registry import build_registry
from scripts.local_env import describe_sandbox
from tests.harness import proxy
from tests.harness.caller import LOG, eventually
from tests.harness.command import started

pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="finds children in /proc")


@contextmanager
def sandbox_in(folder, *options):
    """Its temporary files and its info file go in `folder`, and its children work there."""
    environment = {**os.environ, "TMPDIR": str(folder)}
    with started("sandbox", "--info", folder / "info.json", *options, env=environment) as process:
        yield process


def children(folder):
    """Those that outlive their parent count too."""
    found = []
    for cwd in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if cwd.readlink().is_relative_to(folder):
                found.append(cwd.parent.name)
    return found


def two_free_ports():
    """The first of them. They are below those that the system gives to any other connection."""
    for port in range(24020, 25000, 2):
        with suppress(SandboxError):
            return free_port(port + 1) and free_port(port)
    raise AssertionError("no two ports are free")


def ready(process, folder):
    eventually(lambda: (folder / "info.json").exists() or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    return json.loads((folder / "info.json").read_text())


def assert_nothing_is_left(folder):
    eventually(lambda: not children(folder), seconds=20)
    assert list(folder.iterdir()) == []


def test_a_sandbox_serves_as_its_options_say_and_cleans_up(tmp_path, tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry") / "agents.json"
    registry.write_text('{"echo": {"url": "https://echo.example/run", "max_price": 0}}')
    with proxy.proxy_to() as echo:
        echo.behave = proxy.replying(200, {"heard": True})
        options = ["--param", "Price=25000", "--param", "Console=false", "--delay", "trace=300"]
        options += ["--agents", registry, "--agent-url", f"echo={echo.url}"]
        with sandbox_in(tmp_path, *options) as process:
            info = ready(process, tmp_path)
            with Client(info["api_url"], info["buyer_key"]) as client:
                status = client.run(["trace", "echo"], {"log": LOG})
            process.terminate()
            out, err = process.communicate(timeout=60)

    assert (status.payment.amount, status.final_output) == (25000, {"heard": True})
    assert status.steps[0].duration_ms >= 300
    assert (process.returncode, err) == (0, "")
    assert f"export PIPELINE_URL={info['api_url']}\n" in out
    assert f"export PIPELINE_PRIVATE_KEY={info['buyer_key']}\n" in out
    assert f"export AWS_ENDPOINT_URL={info['aws_endpoint_url']}\n" in out
    assert (info["console_url"], "browser" in out) == (None, False)
    assert "export AWS_REGION=us-east-1\n" in out
    assert f"export PIPELINE_STACK={info['stack_name']}\n" in out
    assert_nothing_is_left(tmp_path)


def test_a_fixed_port_gives_the_same_addresses_on_each_start_and_funds_a_buyer(command, tmp_path):
    port, buyer, addresses = two_free_ports(), Account.create(), []
    for _ in range(2):
        with sandbox_in(tmp_path, "--port", str(port)) as process:
            info = ready(process, tmp_path)
            addresses.append((info["api_url"], info["facilitator_url"]))
            funded = command("sandbox", "fund", buyer.address.lower(), "0.03", "--port", port)
            with Client(info["api_url"], buyer.key) as client:
                assert (funded.code, client.run(["trace"], {"log": LOG}).status) == (0, "completed")
                with pytest.raises(PaymentRefused):
                    client.run(["trace"], {"log": LOG})
            process.terminate()
            assert f"#   {info['console_url']}\n" in process.communicate(timeout=60)[0]

    assert addresses[0] == addresses[1]
    assert addresses[0][0].startswith(f"http://127.0.0.1:{port}/")
    assert addresses[0][1] == f"http://127.0.0.1:{port + 1}"
    assert "No sandbox answers" in command("sandbox", "--port", port, "fund", buyer.address).err


@pytest.mark.parametrize("offset", [0, 1])
def test_a_busy_port_gets_one_sentence(command, monkeypatch, offset):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    port = two_free_ports()
    with socket.create_server(("127.0.0.1", port + offset)):
        ran = command("sandbox", "--port", port)
    assert (ran.code, ran.err.count("\n")) == (2, 1)
    assert f"Port {port + offset} is in use" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0x" + "1" * 64], "40 hex digits"),
        (["0x" + "1" * 40, "lots"], "AMOUNT must be"),
        (["0x" + "1" * 40], "Say which sandbox"),
        (["0x" + "1" * 40, "--info", "absent.json"], "not the info file"),
    ],
)
def test_a_bad_request_for_funds_gets_one_message(command, arguments, message):
    ran = command("sandbox", "fund", *arguments)
    assert (ran.code, message in ran.err, "1111" in ran.err) == (2, True, False)


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGTERM, "starting"), (signal.SIGINT, "starting"), (signal.SIGHUP, "ready")],
)
def test_signals_at_any_moment_leave_nothing_behind(tmp_path, number, moment):
    with sandbox_in(tmp_path) as process:
        eventually(lambda: children(tmp_path))
        if moment == "ready":
            ready(process, tmp_path)
        # Again and again, so that some land in the clean-up as well.
        eventually(lambda: process.send_signal(number) or not list(tmp_path.iterdir()))
        _, err = process.communicate(timeout=60)

    assert "Traceback" not in err
    assert_nothing_is_left(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--param", "Price"], "NAME=VALUE"),
        (["--delay", "trace=soon"], "milliseconds"),
        (["--delay", "tracer=1"], "the stand-ins are forge, refine, shield, trace"),
        (["--agents", "absent.json"], "absent.json can't be read"),
        (["--agent-url", "trase=http://127.0.0.1:1"], 'Did you mean "trace"'),
        (["--agent-url", "trace=https://trace.example"], "loopback only"),
        (["--info", "absent/info.json"], "can't be written"),
        (["--param", "Prize=1"], 'Did you mean "Price"'),
    ],
)
def test_a_bad_option_gets_one_message(command, monkeypatch, tmp_path, options, message):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pytest keeps its own handlers
    ran = command("sandbox", "--info", tmp_path / "info.json", *options)

    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
    assert_nothing_is_left(tmp_path)


def test_the_agents_file_for_sam_local_has_whole_entries_for_the_samples(rig):
    agents = json.loads(describe_sandbox(rig.sandbox.info(), "127.0.0.1")["agents.json"])
    assert build_registry(agents)["search"].max_price == 2000


def test_the_demo_fails_if_the_task_does(rig):
    rig["forge"].behave = proxy.replying(400)
    with pytest.raises(CommandFailed, match="partial"):
        demonstrate(rig.sandbox, Display())


def test_the_demo_fails_if_the_chain_disagrees(rig):
    def overpaid(seen, forward):
        rig.market.fund(rig.market.payees["trace"], 1)
        return forward()

    rig["trace"].on_paid(overpaid)
    with pytest.raises(CommandFailed, match="balances"):
        demonstrate(rig.sandbox, Display())


def test_the_demo_fails_if_the_chain_disagrees_about_the_workflow(rig):
    def overpaid(seen, forward):
        rig.market.fund(rig.market.payees["search"], 1)
        return forward()

    rig["search"].on_every_paid(overpaid)
    with pytest.raises(CommandFailed, match="balances"):
        demonstrate_workflow(rig.sandbox, Display())


def test_the_demo_fails_if_the_webhook_is_not_signed_with_the_secret(rig):
    with pytest.raises(CommandFailed):
        demonstrate(replace(rig.sandbox, webhook_secret="another"), Display())
