"""The x402 SDK's own paywall, priced in the sandbox's USDC."""

from typing import Any

import httpx
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak
from flask import Flask
from x402 import x402ResourceServerSync
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync, PaymentOption, RouteConfig
from x402.http.middleware.flask import payment_middleware
from x402.mechanisms.evm.exact import ExactEvmServerScheme
from x402.schemas import AssetAmount

from .chain import NETWORK
from .usdc import EIP712_DOMAIN, USDC


def paywalled(
    app: Flask,
    route: str,
    *,
    price: int,
    pay_to: str,
    facilitator_url: str,
    extensions: dict[str, Any] | None = None,
) -> Flask:
    """Charge `price` base units for `route`, such as "POST /x". The facilitator must be up."""
    return charge_for(app, {route: priced(price, pay_to, extensions)}, facilitator_url)


def charge_for(app: Flask, routes: dict[str, RouteConfig], facilitator_url: str) -> Flask:
    # A proxy named in the environment can't reach our loopback.
    http = httpx.Client(timeout=30, trust_env=False)
    server = x402ResourceServerSync(
        HTTPFacilitatorClientSync(FacilitatorConfig(url=facilitator_url, http_client=http))
    )
    server.register(NETWORK, ExactEvmServerScheme())  # type: ignore[arg-type, no-untyped-call]
    payment_middleware(app, routes, server)
    return app


def priced(price: int, pay_to: str, extensions: dict[str, Any] | None = None) -> RouteConfig:
    offer = PaymentOption(
        scheme="exact",
        network=NETWORK,
        pay_to=pay_to,
        price=AssetAmount(amount=str(price), asset=USDC, extra=dict(EIP712_DOMAIN)),
        max_timeout_seconds=300,
    )
    return RouteConfig(accepts=offer, extensions=extensions)


def payee_of(agent_id: str) -> str:
    return to_checksum_address(keccak(text=f"sandbox {agent_id}")[-20:])
