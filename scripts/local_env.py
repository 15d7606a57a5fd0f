"""Writes the file that gives `sam local invoke --env-vars` a sandbox's or a stack's environment."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from distill_pipeline.sandbox.emulator import Emulator
from distill_pipeline.sandbox.market.samples import SAMPLES

Environments = dict[str, dict[str, str]]  # by the function's logical id


def read_environments(client: Callable[[Any], Any], stack: str) -> Environments:
    resources = client("cloudformation").describe_stack_resources(StackName=stack)
    describe = client("lambda").get_function_configuration
    return {
        resource["LogicalResourceId"]: describe(FunctionName=name)["Environment"]["Variables"]
        for resource in resources["StackResources"]
        if resource["ResourceType"] == "AWS::Lambda::Function"
        and (name := resource["PhysicalResourceId"])
    }


def describe_sandbox(info: dict[str, Any], host: str) -> dict[str, str]:
    """The sandbox's environment and its stand-ins, as seen from inside a container."""
    emulator = Emulator(info["aws_endpoint_url"])
    environments = read_environments(emulator.client, info["stack_name"])
    for variables in environments.values():
        variables["AWS_ENDPOINT_URL"] = emulator.url
    samples = {sample.id: sample.entry() for sample in SAMPLES}
    agents = {
        agent_id: {
            **samples.get(agent_id, {}),
            "url": url,
            "pay_to": info["agent_payees"][agent_id],
        }
        for agent_id, url in info["agents"].items()
    }
    return {
        name: json.dumps(content, indent=2).replace("//127.0.0.1:", f"//{host}:")
        for name, content in {"env.json": environments, "agents.json": agents}.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--sandbox", type=Path, help="the file from `pipeline sandbox --info`")
    source.add_argument("--stack", help="a deployed stack's name")
    parser.add_argument(
        "--host", default="host.docker.internal", help="a container's name for this machine"
    )
    options = parser.parse_args()
    try:
        if options.sandbox:
            files = describe_sandbox(json.loads(options.sandbox.read_bytes()), options.host)
        else:
            environments = read_environments(boto3.client, options.stack)
            files = {"env.json": json.dumps(environments, indent=2)}
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        sys.exit(f"Could not read {options.sandbox or options.stack}: {error}")
    folder = Path(".aws-sam")
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
        print(f"Wrote {folder / name}")


if __name__ == "__main__":
    main()
