"""POST /entrypoints/{name}/invoke: a published workflow, as an ordinary x402 endpoint."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from pipeline_core.api.discovery import bazaar
from pipeline_core.api.gateway import Answer
from pipeline_core.api.invoke import PostInvoke, is_probe
from pipeline_core.api.status import LONGEST_WAIT, StatusOptions
from pipeline_core.protocol.errors import Rejection
from pipeline_core.protocol.forms import fill_in
from pipeline_core.protocol.publication import Publication
from pipeline_core.protocol.rawjson import Json
from pipeline_core.protocol.request import InvokeRequest, parse_body, published_name
from pipeline_core.sales.quote import Quoter


def post_published(
    name: str, body: bytes, headers: Mapping[str, str], query: Mapping[str, str], invoke: PostInvoke
) -> Answer:
    began, quoter, paywall = invoke.clock.now(), invoke.sell.quoter, invoke.paywall
    # One that has been removed goes on to the claims, so that a retry still finds its task.
    if publication := quoter.publications.find(name := published_name(name)):
        resource = bazaar.resource_of(publication, invoke.settings)
        extensions = bazaar.extensions_of(publication, resource)
        paywall = replace(paywall, resource=resource, extensions=extensions)
        if is_probe(body, headers):
            price = _price(publication, Json(b"{}"), quoter)
            if price is None or not body.strip():  # or else {} is all that its buyers send
                raise paywall.listing(price or _typical_price(publication, quoter))
    request = request_for(name, parse_body(body.strip() or b"{}"))
    options = StatusOptions.read(headers, query)
    sale = invoke.take_payment(request, headers, paywall, began)
    return invoke.reply(
        sale, options._replace(wait=options.wait or LONGEST_WAIT), began, whole_or_202=True
    )


def request_for(name: str, payload: Json) -> InvokeRequest:
    return fill_in(InvokeRequest, {"published": name, "payload": payload}, "", raw=["payload"])


def _price(publication: Publication, payload: Json, quoter: Quoter) -> int | None:
    with suppress(Rejection):
        request = request_for(publication.name, payload)
        return quoter.quote_edition(request, publication).price.amount
    return None


def _typical_price(publication: Publication, quoter: Quoter) -> int:
    return (
        (_price(publication, publication.example, quoter) if publication.example else None)
        or quoter.standing_price(publication)
        or quoter.settings.workflow_fee + publication.markup
    )
