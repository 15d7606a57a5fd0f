"""A seller on the official Python middleware, with a route for each way of selling."""

import base64
from dataclasses import replace

from flask import Flask, g, redirect, request
from x402.extensions.bazaar import declare_discovery_extension
from x402.extensions.payment_identifier import (
    PAYMENT_IDENTIFIER,
    declare_payment_identifier_extension,
    extract_payment_identifier,
)

from distill_pipeline.sandbox.market.paywall import charge_for, priced

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def shop(pay_to, facilitator_url, seen):
    """`seen` gets the path of each request that passes the paywall, and whether it paid."""
    app = Flask(__name__)
    app.before_request(lambda: seen.append((request.path, "payment-signature" in request.headers)))
    job = iter([({"status": "running"}, {"Retry-After": "5"}), {"status": "done", "pages": 3}])

    app.post("/jobs", endpoint="jobs")(lambda: ({"status": "queued", "poll_url": "/jobs/7"}, 202))
    app.get("/jobs/7", endpoint="job")(lambda: next(job))
    app.post("/report", endpoint="report")(lambda: redirect("/reports/7", 303))
    app.get("/reports/7", endpoint="csv")(lambda: ("a,é\n", {"Content-Type": "text/csv"}))
    app.post("/chart", endpoint="chart")(lambda: (PNG, {"Content-Type": "image/png"}))
    app.delete("/note", endpoint="erase")(lambda: ("", 204))
    app.put("/note", endpoint="note")(lambda: {"stored": request.json})
    app.get("/price/<symbol>", endpoint="price")(lambda symbol: {"symbol": symbol})
    app.post("/words", endpoint="words")(lambda: {"charged": g.payment_requirements.amount})

    @app.post("/strict")
    def strict():
        identifier = extract_payment_identifier(g.payment_payload)
        if not identifier or "bazaar" not in g.payment_payload.extensions:
            return {"error": "echo the extensions"}, 400
        return {"identified": True}

    flat = priced(1000, pay_to)
    by_the_word = replace(
        flat.accepts, price=lambda asked: f"${len(asked.adapter.get_body()['words']) / 10_000}"
    )
    required = {PAYMENT_IDENTIFIER: declare_payment_identifier_extension(required=True)}
    plain = ("POST /jobs", "POST /report", "POST /chart", "DELETE /note", "PUT /note")
    routes = dict.fromkeys(plain, flat) | {
        "GET /price/:symbol": priced(1000, pay_to, declare_discovery_extension()),
        "POST /words": replace(flat, accepts=by_the_word),
        "POST /strict": priced(
            1000, pay_to, required | declare_discovery_extension(body_type="json")
        ),
    }
    return charge_for(app, routes, facilitator_url)
