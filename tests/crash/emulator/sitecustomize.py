"""Python imports this into the emulator as it starts. It spares the tests most cold starts.

The emulator starts a worker for every invocation of a burst and discards one that fails, at over a
second of CPU each. Here invocations queue at the switchboard, and a worker outlives its failure.
"""

import json
import os
import socket


def queue_at_the_switchboard(execute):
    def queued(function, event, request_id):
        name = function.get("config", function)["FunctionName"]
        address = "127.0.0.1", int(os.environ["SWITCHBOARD_PORT"])
        with socket.create_connection(address) as line, line.makefile() as replies:
            line.sendall(json.dumps({"function": name, "event": event}).encode() + b"\n")
            ticket = json.loads(replies.readline())
            result = execute(function, event | {"ticket": ticket}, request_id)
            failed = isinstance(result["body"], dict) and "errorType" in result["body"]
            line.sendall(b"failed" if failed else b"")
        return result | {"error": True} if failed else result

    return queued


if "AWS_LAMBDA_FUNCTION_NAME" not in os.environ:  # the workers inherit the path too
    from ministack.services import lambda_svc

    lambda_svc._execute_function_warm = queue_at_the_switchboard(lambda_svc._execute_function_warm)
