"""A webhook's two signatures, checked as a receiver would check them."""

import hashlib
import hmac

from standardwebhooks import Webhook


def verify(delivery, secret):
    """Returns the delivery's JSON."""
    signature = hmac.new(secret.encode(), delivery.body, hashlib.sha256).hexdigest()
    assert delivery.headers["x-distill-signature"] == signature
    key = secret if secret.startswith("whsec_") else secret.encode()
    return Webhook(key).verify(delivery.body, delivery.headers)
