"""sell.js in Python. Each version of the x402 SDK needs its own environment, so it is a script."""

import sys

from flask import Flask, request
from werkzeug.serving import make_server

app = Flask(__name__)


@app.post("/shout")
def shout():
    text = request.json["text"]
    return {"text": text.upper()} if text else ({"error": "say something"}, 400)


@app.get("/price/<symbol>")
def price(symbol):
    return {"symbol": symbol, "in": request.args.getlist("in")}


def v1(url, pay_to):
    from x402.flask.middleware import PaymentMiddleware

    PaymentMiddleware(app).add("$0.001", pay_to, network="base", facilitator_config={"url": url})


def v2(url, pay_to):
    from x402 import x402ResourceServerSync
    from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync, PaymentOption, RouteConfig
    from x402.http.middleware.flask import payment_middleware
    from x402.mechanisms.evm.exact import ExactEvmServerScheme

    server = x402ResourceServerSync(HTTPFacilitatorClientSync(FacilitatorConfig(url=url)))
    server.register("eip155:8453", ExactEvmServerScheme())
    terms = RouteConfig(
        accepts=PaymentOption(scheme="exact", price="$0.001", network="eip155:8453", pay_to=pay_to)
    )
    payment_middleware(app, {"POST /shout": terms, "GET /price/:symbol": terms}, server)


if __name__ == "__main__":
    version, url, pay_to = sys.argv[1:]
    assert url.startswith("http://127.0.0.1:"), "both versions fall back on x402.org"
    {"v1": v1, "v2": v2}[version](url, pay_to)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()
