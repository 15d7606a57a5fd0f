"""Coinbase's facilitator wants a fresh JWT with each request.

PyJWT would load all of X.509 on each of invoke's cold starts, so it only checks these in the tests.
"""

import base64
import json
import secrets
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256

from pipeline_core.infra import aws

_VALID_SECONDS = 120


def stored_credentials(secret_arn: str) -> Callable[[str, str], dict[str, str]]:
    """The secret holds the key's id, a space, and the key."""

    def headers(method: str, url: str) -> dict[str, str]:
        key_id, key = aws.secret(secret_arn).split(maxsplit=1)
        return {"Authorization": f"Bearer {request_token(key_id, key, method, url)}"}

    return headers


def request_token(key_id: str, key: str, method: str, url: str) -> str:
    """`key` is an EC key in PEM, or an Ed25519 seed and public key in base64."""
    parts, now = urlsplit(url), int(time.time())
    claims = {
        "sub": key_id,
        "iss": "cdp",
        "nbf": now,
        "exp": now + _VALID_SECONDS,
        "uris": [f"{method} {parts.netloc}{parts.path}"],
    }
    algorithm, sign = ("ES256", _sign_p256) if key.startswith("-----") else ("EdDSA", _sign_ed25519)
    header = {"alg": algorithm, "typ": "JWT", "kid": key_id, "nonce": secrets.token_hex(16)}
    message = b".".join(_segment(json.dumps(part).encode()) for part in (header, claims))
    return (message + b"." + _segment(sign(key, message))).decode()


def _sign_ed25519(key: str, message: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(base64.b64decode(key)[:32]).sign(message)


def _sign_p256(key: str, message: bytes) -> bytes:
    # Slow to load, and Coinbase gives out Ed25519 keys unless it is asked for these.
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    private_key = load_pem_private_key(key.replace("\\n", "\n").encode(), password=None)
    if not isinstance(private_key, EllipticCurvePrivateKey):
        raise ValueError("the facilitator's PEM key is not an EC key")
    r, s = decode_dss_signature(private_key.sign(message, ECDSA(SHA256())))
    return r.to_bytes(32) + s.to_bytes(32)


def _segment(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
