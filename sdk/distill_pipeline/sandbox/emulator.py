"""ministack, the AWS emulator, as a child process that sees nothing of the person's own AWS."""

import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import botocore.session
from botocore.config import Config

REGION = "us-east-1"
_INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH")
_START_SECONDS = 60


class SandboxError(Exception):
    """The sandbox can't start as asked. The message is for the person who asked."""


@dataclass(frozen=True)
class Emulator:
    url: str
    pid: int | None = None  # if this process started it
    _clients: dict[str, Any] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        """What points any AWS tool at this emulator, and away from everything else."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self, service: str) -> Any:
        if service not in self._clients:
            blind = dict.fromkeys(
                ("config_file", "credentials_file"), (None, None, os.devnull, None)
            )
            session: Any = botocore.session.Session({**blind, "profile": (None, None, None, None)})
            config = Config(
                proxies={},
                read_timeout=120,
                max_pool_connections=32,
                retries={"total_max_attempts": 1},
            )
            self._clients[service] = session.create_client(
                service,
                REGION,
                endpoint_url=self.url,
                aws_access_key_id="test",
                aws_secret_access_key="test",
                config=config,
            )
        return self._clients[service]


@contextmanager
def run_emulator(
    extra_environment: Mapping[str, str] | None = None, port: int = 0
) -> Iterator[Emulator]:
    """The functions inherit `extra_environment`."""
    port = free_port(port)
    emulator = Emulator(f"http://127.0.0.1:{port}")
    with tempfile.TemporaryDirectory(
        prefix="pipeline-sandbox-", ignore_cleanup_errors=True
    ) as home:
        environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **emulator.environment,
            "HOME": home,
            "TMPDIR": home,
            "GATEWAY_PORT": str(port),
            "BIND_HOST": "127.0.0.1",  # by default it listens on every interface
            "IOT_MTLS_ENABLED": "0",
            "SFTP_ENABLED": "0",
            "LAMBDA_EXECUTOR": "local",
            "AUTH": "true",  # enforce the functions' roles
            "LOG_LEVEL": "WARNING",
            "POWERTOOLS_LOG_LEVEL": "INFO",
            **(extra_environment or {}),
        }
        log = Path(home, "emulator.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "ministack"],
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # one group, so that its workers end with it
            )
        try:
            _await_port(port, process, log)
            yield replace(emulator, pid=process.pid)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def free_port(port: int = 0) -> int:
    """That port of loopback, or any for 0."""
    try:
        with socket.create_server(("127.0.0.1", port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        state = "in use" if error.errno == errno.EADDRINUSE else "not allowed"
        raise SandboxError(
            f"Port {port} is {state}, so choose another --port N, with N and N+1 both free."
        ) from None


def _await_port(port: int, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.05)
    raise SandboxError(f"The AWS emulator did not start:\n{log.read_text()[-2000:]}")
