"""The stack's own Forge, which costs its step nothing."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress

import httpx
from aws_lambda_powertools.utilities.parameters.exceptions import GetParameterError
from pydantic import AliasPath, BaseModel, Field, ValidationError

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import HttpFailure
from pipeline_core.infra.part import part
from pipeline_core.infra.retry import Backoff
from pipeline_core.infra.telemetry import logger
from pipeline_core.market.builtin.feedback import Feedback
from pipeline_core.protocol import limits, rawjson
from pipeline_core.protocol.networks import NETWORKS
from pipeline_core.protocol.rawjson import Json

PINATA_URL = "https://uploads.pinata.cloud/v3/files"
_PINNING = Backoff(first=0.5, longest=2, tries=3)
_PINNING_SECONDS = 20


class _Pinned(BaseModel, defer_build=True):
    cid: str = Field(validation_alias=AliasPath("data", "cid"), pattern=r"^[A-Za-z0-9]{1,128}$")


@part
class Forge:
    egress: Egress
    pinata_key: Callable[[], str] | None
    clock: Clock

    def __call__(
        self, fields: Mapping[str, Json], network_id: str, client: str, sold_at: float
    ) -> tuple[Json, list[str]]:
        """Its output, and any warnings. Raises `StepFailure`."""
        network = NETWORKS[network_id]
        # The task's own time, so that a second attempt makes and pins the same document.
        feedback = Feedback.of(fields, network, client, sold_at)
        pinned = self._pin(feedback.document, self.pinata_key) if self.pinata_key else None
        inline = f"data:application/json;base64,{base64.b64encode(feedback.document).decode()}"
        output = {
            "feedback_hash": f"0x{feedback.hash.hex()}",
            "ipfs_uri": pinned,
            "contract_payload": f"0x{feedback.calldata(pinned or inline, feedback.hash).hex()}",
            "ready_to_sign": True,
        }
        cause = "Pinata did not take it" if self.pinata_key else "this deployment has no Pinata key"
        warning = (
            f"Forge's document is not on IPFS, because {cause}. So ipfs_uri is null, and the "
            "calldata holds the document as a data: URI, which takes more gas."
        )
        return rawjson.dump(output), [] if pinned else [warning]

    def _pin(self, document: bytes, key: Callable[[], str]) -> str | None:
        """As a file, so that the bytes on IPFS are the very ones that were hashed."""
        file = ("feedback.json", document, "application/json")
        form = httpx.Request("POST", PINATA_URL, data={"network": "public"}, files={"file": file})
        deadline = self.clock.now() + _PINNING_SECONDS
        for _ in _PINNING.attempts(self.clock, deadline):
            try:
                headers = {
                    "Content-Type": form.headers["content-type"],
                    "Authorization": f"Bearer {key()}",
                }
                reply = self.egress.send(
                    "POST",
                    PINATA_URL,
                    headers=headers,
                    body=form.read(),
                    deadline=deadline,
                    max_bytes=limits.MB,
                )
            except (HttpFailure, Forbidden, GetParameterError) as failure:
                logger.warning("Could not pin a document", cause=type(failure).__name__)
                continue
            with suppress(ValidationError):
                return f"ipfs://{_Pinned.model_validate_json(reply.body).cid}"
            logger.warning("Could not pin a document", cause=f"HTTP {reply.status}")
            if reply.status < 500 and reply.status != 429:
                break
        return None
