"""A request's idempotency key, which has two spellings: a header, and an x402 extension."""

import re
from collections.abc import Mapping

from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import bad_request

_KEY = re.compile(rf"[ -~]{{1,{limits.IDEMPOTENCY_KEY_LENGTH}}}")


def idempotency_key(headers: Mapping[str, str], identifier: object = None) -> str | None:
    spellings = {
        "Idempotency-Key": headers.get("idempotency-key", "").strip().strip('"') or None,
        "The payment-identifier id": identifier,
    }
    keys = set()
    for name, key in spellings.items():
        if isinstance(key, str) and _KEY.fullmatch(key):
            keys.add(key)
        elif key is not None:
            length = limits.IDEMPOTENCY_KEY_LENGTH
            message = f"{name} must be 1 to {length} printable ASCII characters."
            raise bad_request("invalid_idempotency_key", message)
    if len(keys) > 1:
        message = (
            "Idempotency-Key and the payment-identifier id differ. Send one, or make them equal."
        )
        raise bad_request("invalid_idempotency_key", message)
    return keys.pop() if keys else None
