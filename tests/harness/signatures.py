"""A webhook's two signatures, checked as a receiver would check them."""

import base64
import hashlib
import hmac

from standardwebhooks import Webhook


def verify(delivery, secret):
    """Returns the delivery's JSON."""
    signature = hmac.new(secret.encode(), delivery.body, hashlib.sha256).hexdigest()
    assert delivery.headers["x-distill-signature"] == signature
    encoded = "whsec_" + base64.b64encode(secret.encode()).decode()
    library = Webhook(secret if secret.startswith("whsec_") else encoded)
    return library.verify(delivery.body, delivery.headers)
