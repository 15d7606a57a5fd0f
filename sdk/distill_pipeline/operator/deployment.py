"""A deployed stack, opened with the same settings and the same core that its functions use."""

import io
import json
import zipfile
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import boto3
import httpx
from botocore.config import Config

from pipeline_core.bootstrap import Parts
from pipeline_core.infra.http import Http
from pipeline_core.infra.settings import Settings
from pipeline_core.payments.chain import Chain
from pipeline_core.payments.facilitator import Facilitator
from pipeline_core.planning.registry import OPERATOR_FILE, Registry, build_registry, offered

# A redelivery takes up to 33 s, and must not be sent twice because we grew impatient.
_PATIENT = Config(read_timeout=90, retries={"total_max_attempts": 1})


@dataclass(frozen=True)
class Deployment:
    stack: str

    @cached_property
    def _webhook_function(self) -> Any:
        resource = boto3.client("cloudformation").describe_stack_resource(
            StackName=self.stack, LogicalResourceId="WebhookFunction"
        )
        name = resource["StackResourceDetail"]["PhysicalResourceId"]
        return boto3.client("lambda").get_function_configuration(FunctionName=name)

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_environment(self._webhook_function["Environment"]["Variables"])

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.settings)

    @property
    def http(self) -> Http:
        return self.parts.http

    @property
    def chain(self) -> Chain:
        return self.parts.chain

    @property
    def facilitator(self) -> Facilitator:
        return self.parts.facilitator

    @property
    def wallet(self) -> str:
        return self.parts.wallet_address

    def owed(self) -> int:
        """The most that open tasks may still take from the wallet."""
        return sum(account.owed for account in self.parts.tasks.open_accounts())

    def registry(self) -> Registry:
        """Read from the deployed layer, which may differ from any file on this machine."""
        arn = self._webhook_function["Layers"][0]["Arn"]
        location = boto3.client("lambda").get_layer_version_by_arn(Arn=arn)["Content"]["Location"]
        layer = zipfile.ZipFile(
            io.BytesIO(httpx.get(location, timeout=60).raise_for_status().content)
        )
        # Its folder differs between releases.
        [path] = (name for name in layer.namelist() if name.endswith(f"/{OPERATOR_FILE.name}"))
        patch = json.loads(layer.read(path))
        return offered(build_registry(patch), self.settings.network_id)

    def redeliver(self, task_id: str) -> str | None:
        """Have the stack's own sender try again. Returns what went wrong, if anything did."""
        answer = boto3.client("lambda", config=_PATIENT).invoke(
            FunctionName=self._webhook_function["FunctionName"],
            Payload=json.dumps({"redeliver": task_id}),
        )
        if "FunctionError" in answer:
            return "the sender failed; its log has the cause"
        error: str | None = json.load(answer["Payload"])["error"]
        return error
