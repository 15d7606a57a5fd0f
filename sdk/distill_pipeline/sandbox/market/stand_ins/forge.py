"""Forge: turns a score into the calldata of an ERC-8004 feedback transaction."""

import json
import re

from eth_abi.abi import encode
from eth_utils.abi import function_signature_to_4byte_selector as selector
from eth_utils.crypto import keccak
from eth_utils.hexadecimal import encode_hex

from ..chain import CHAIN_ID
from .stand_in import Crash, Input, Json, StandIn

ENDPOINT = "distill-middleware-v1"
MAX_TAG_LENGTH = 32

_ARGUMENTS = ["uint256", "int128", "uint8", "string", "string", "string", "string", "bytes32"]
_GIVE_FEEDBACK = selector(f"giveFeedback({','.join(_ARGUMENTS)})")


class _Feedback(Input):
    agent_id: str | int
    task: str
    tx_hash: str
    score: float
    chain_id: int = CHAIN_ID
    response_latency_ms: float = 0
    usdc_paid: str = "0"
    success: bool = False


class Forge(StandIn):
    id = "forge"
    path = "/entrypoints/forge/invoke"
    price = 20_000

    def work(self, payload: object) -> Json:
        feedback = _Feedback.model_validate(payload)
        if not re.fullmatch(r"[0-9]{1,77}", str(feedback.agent_id)):
            return _unsignable("agent_id must be numeric")
        if not 0 <= feedback.score <= 100:
            return _unsignable("score must be between 0 and 100")
        if not feedback.score.is_integer():
            return _unsignable("score must be an integer")

        document = json.dumps(feedback.model_dump(), sort_keys=True, separators=(",", ":"))
        digest = keccak(text=document)
        uri = f"ipfs://QmSandbox{digest.hex()[:37]}"
        arguments = [
            int(float(feedback.agent_id)),  # Forge reads it as a double, so a huge id is rounded
            int(feedback.score),
            0,
            _tag(feedback.task),
            "execution_success" if feedback.success else "execution_failed",
            ENDPOINT,
            uri,
            digest,
        ]
        return {
            "feedback_hash": encode_hex(digest),
            "ipfs_uri": uri,
            "contract_payload": encode_hex(_GIVE_FEEDBACK + encode(_ARGUMENTS, arguments)),
            "ready_to_sign": True,
        }


def _tag(task: str) -> str:
    """Cut as JavaScript cuts, by UTF-16 units."""
    try:
        return task.encode("utf-16-le")[: 2 * MAX_TAG_LENGTH].decode("utf-16-le")
    except UnicodeError:
        raise Crash("invalid surrogate pair") from None


def _unsignable(error: str) -> Json:
    """Reported inside an "ok" envelope, and charged."""
    return {
        "feedback_hash": None,
        "ipfs_uri": None,
        "contract_payload": None,
        "ready_to_sign": False,
        "error": error,
    }
