"""Which of a seller's offers is paid, and what the payment says."""

import base64
import json

import pytest

from pipeline_core.protocol import wire
from pipeline_core.protocol.errors import StepFailure
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.terms import Challenge, pinned_terms
from tests.harness.stall import PAYEE, URL, offer

OTHER, OURS = "0x" + "66" * 20, "0x" + "0a" * 20
DOMAIN = offer()["extra"]
SIGNED = wire.SignedAuthorization(
    signature="0x" + "11" * 65,
    authorization=wire.Authorization(
        payer=OURS, payee=PAYEE, value=1000, valid_after=0, valid_before=9, nonce="0x" + "ab" * 32
    ),
)


def pinned(*offers, pay_to=PAYEE, budget=1000, **challenge):
    return pinned_terms(Challenge(accepts=list(offers), **challenge), BASE, pay_to, budget, [OURS])


def payment(terms, **options):
    [header] = terms.header(SIGNED, URL, **options).values()
    return json.loads(base64.b64decode(header))


def by(price=1000, **extra):
    return offer(price, extra=DOMAIN | extra)


@pytest.mark.parametrize(
    ("offers", "pins", "says"),
    [
        ([offer(payTo=OTHER), offer(2000, payTo=OURS)], {}, f"another payee: {OTHER}, not {PAYEE}"),
        ([offer(1001), offer(1002), offer(1, payTo=OTHER)], {}, "1001 base units, over its max"),
        ([offer(7), offer(8)], {"pay_to": None, "budget": 0}, "7 base units, and is registered as"),
        ([offer(payTo=OURS)], {"pay_to": None}, "own wallet"),
        ([offer(payTo="me")], {"pay_to": None}, "not an address"),
        ([offer(network="eip155:1")], {}, "another network"),
        ([offer(asset=OTHER, extra={"name": "Euro"})], {}, "another asset"),
        ([offer(scheme="upto")], {}, "upto, not"),
        ([by(assetTransferMethod="permit2")], {}, "exact by permit2"),
        ([by(paymentFlow="escrow")], {}, "exact by escrow"),
        ([by(name="Gateway")], {}, "exact by Gateway"),
        ([by(verifyingContract=OTHER)], {}, "no scheme"),
        ([offer(amount="-1")], {}, "its amount is"),
        ([offer(payTo=None)], {}, "its payTo is"),
        ([], {}, "can pay: none"),
        ([offer()], {"x402Version": 3}, "speaks x402 v3"),
    ],
)
def test_an_offer_outside_the_pins_is_refused_with_its_cause(offers, pins, says):
    with pytest.raises(StepFailure, match=says):
        pinned(*offers, **pins)


@pytest.mark.parametrize(
    ("offers", "price"),
    [
        ([offer(1000), offer(900), offer(950)], 900),
        ([offer(1, payTo=OTHER), offer(1000)], 1000),
        ([by(1, paymentFlow="upfront"), offer(1000)], 1000),
        ([by(900, paymentFlow="upfront"), offer(1001)], 900),
        ([by(1, name="USDC"), by(900, paymentFlow="upfront")], 900),
        (["junk", offer(amount="a lot"), offer(900)], 900),
    ],
)
def test_the_safest_offer_within_the_pins_is_paid_and_then_the_cheapest(offers, price):
    assert pinned(*offers).price == price


@pytest.mark.parametrize(
    ("stated", "seconds"), [(60, 60), ("60", 60), (0, 300), (None, 300), (10**30, 86_400)]
)
def test_a_sellers_validity_is_read_within_bounds(stated, seconds):
    assert pinned(offer(maxTimeoutSeconds=stated)).offer.max_timeout_seconds == seconds


def test_a_payment_repeats_the_sellers_words_and_fills_their_gaps():
    stated = offer(network="base", maxTimeoutSeconds="60", extra={}, note="", sku=7)
    sent = payment(pinned(stated, resource={"url": "https://stall.example/item"}))

    assert sent == {
        "x402Version": 2,
        "payload": SIGNED.model_dump(by_alias=True),
        "accepted": stated | {"extra": DOMAIN},
        "resource": {"url": "https://stall.example/item"},
    }


def test_a_v1_payment_names_the_network_as_its_seller_did():
    assert payment(pinned(offer(network="base"), x402Version=1)) == {
        "x402Version": 1,
        "payload": SIGNED.model_dump(by_alias=True),
        "scheme": "exact",
        "network": "base",
    }


def test_a_payment_is_identified_by_its_nonce_whether_or_not_extensions_are_echoed():
    terms = pinned(offer(), extensions={"payment-identifier": {"info": {"n": 1}}, "bazaar": {}})
    identified = {"payment-identifier": {"info": {"n": 1, "id": "ab" * 32}}}

    assert payment(terms)["extensions"] == identified | {"bazaar": {}}
    assert payment(terms, echo=False)["extensions"] == identified


def test_terms_kept_for_another_request_lose_the_url_and_nothing_else():
    terms = pinned(offer(resource=f"{URL}?q=private", sku=7))
    assert payment(terms)["resource"] == {"url": f"{URL}?q=private"}

    sent = payment(terms.for_any_request())
    assert (sent["resource"], sent["accepted"]) == ({"url": URL}, offer(sku=7))
