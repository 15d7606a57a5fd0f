"""Wraps botocore and httpcore, which all outside calls go through, and obeys the switchboard."""

import base64
import json
import os
import socket
import sys
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpcore
from botocore.client import BaseClient
from botocore.exceptions import ClientError, ReadTimeoutError

from tests.crash.books import puts_in, task_in

# Anything that is not known to be harmless counts as a write.
AWS_READS = ("BatchGet", "Describe", "Get", "Head", "List", "Query", "Scan", "Sign")
_HTTP_READS = ("rpc.", "facilitator.verify", "agent.ask", "web.download")


class Stopped(BaseException):
    """The process is dead. A handler that caught this could still make no further call."""


@dataclass
class _Invocation:
    id: int
    only: list[str] | None  # a task and its payer
    stopped: bool = False


_current = None


@contextmanager
def listening(invocation_id, only):
    global _current
    invocation = _current = _Invocation(invocation_id, only)
    yield
    if invocation.stopped:  # even if the handler caught it
        raise Stopped


def install():
    call_aws, call_http = BaseClient._make_api_call, httpcore.ConnectionPool.handle_request

    def tapped_aws(client, operation, parameters):
        call = {
            "name": f"{client.meta.service_model.service_name}.{operation}",
            "writes": not operation.startswith(AWS_READS),
            "state": _state_written(parameters),
        }

        def send():  # botocore turns a body into a stream in place, which a repeat would find spent
            return call_aws(client, operation, dict(parameters))

        answer = _place(call, send, ReadTimeoutError(endpoint_url=client.meta.endpoint_url))
        if operation == "Query" and (only := _current.only):
            # A sweep that is to crash must not take other scenarios' work down with it.
            answer["Items"] = [i for i in answer["Items"] if any(n in i["pk"]["S"] for n in only)]
        return answer

    def tapped_http(pool, request):
        def send():
            response = call_http(pool, request)
            try:
                return httpcore.Response(
                    response.status, headers=response.headers, content=response.read()
                )
            finally:
                response.close()

        name, nonce = _identify(request)
        call = {"name": name, "writes": not name.startswith(_HTTP_READS), "nonce": nonce}
        return _place(call, send, httpcore.ReadError())

    BaseClient._make_api_call = tapped_aws
    httpcore.ConnectionPool.handle_request = tapped_http


def _place(call, send, broken_line):
    invocation = _current
    if invocation.stopped:
        raise Stopped
    with socket.create_connection(("127.0.0.1", int(os.environ["SWITCHBOARD_PORT"]))) as line:
        message = call | {"invocation": invocation.id, "site": _site()}
        line.sendall(json.dumps(message).encode() + b"\n")
        with line.makefile() as replies:
            faults = json.loads(replies.readline())
    for fault in faults:
        send = partial(_suffer, fault, send, broken_line, invocation)
    if invocation.stopped:
        raise Stopped
    return send()


def _suffer(fault, send, broken_line, invocation):
    if fault in ("stop after", "repeat", "lose the reply", "fail after", "refuse after"):
        with suppress(ClientError, type(broken_line)):
            send()
    match fault:
        case "stop before" | "stop after":
            invocation.stopped = True
            raise Stopped
        case "repeat":
            return send()
        case "look unswept":  # as the running total of what is owed does on a new stack
            answer = send()
            answer.get("Attributes", {}).pop("excess", None)
            return answer
        case "drop" | "lose the reply":
            raise broken_line
        case "fail before" | "fail after":
            return httpcore.Response(503, content=b"{}")
        case "refuse" | "refuse after":
            refusal = {"success": False, "errorReason": "insufficient_funds"}
            return httpcore.Response(400, content=json.dumps(refusal).encode())
    raise ValueError(fault)


def _site():
    """The path through the core that led to this call, which tells one call from another."""
    places = [
        f"{Path(frame.f_code.co_filename).stem}:{line}"
        for frame, line in traceback.walk_stack(sys._getframe())
        if "pipeline_core" in frame.f_code.co_filename
    ]
    return " ".join(reversed(places))


def _state_written(parameters):
    """One line of code stores many turns of a task, and each deserves its own crashes."""
    for item in puts_in(parameters):
        if item["pk"]["S"].startswith("task#"):
            task = task_in(item)
            return f"{task['charge']['status']}/{task.get('outcome', 'open')}"
    return ""


def _identify(request):
    """What an HTTP request is for, and the nonce of the payment that it offers an agent."""
    url, path = bytes(request.url).decode(), request.url.target.decode()
    headers = {name.decode().lower(): value for name, value in request.headers}
    if url == os.environ["RPC_URL"] + "/":
        return "rpc." + json.loads(b"".join(request.stream))["method"], None
    if url.startswith(os.environ["FACILITATOR_URL"] + "/"):
        return "facilitator." + path.strip("/"), None
    if "x-distill-task-id" in headers:
        return "webhook.deliver", None
    if "payment-signature" in headers:
        payment = json.loads(base64.b64decode(headers["payment-signature"]))
        agent = path.partition("?")[0].split("/")[-2] or "sample"
        return f"agent.pay {agent}", payment["payload"]["authorization"]["nonce"]
    return "web.download" if "downloading:" in _site() else "agent.ask", None
