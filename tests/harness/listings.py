"""Made-up listings, in the shapes that the Bazaar's real ones have."""

from distill_pipeline.importing.merging import import_records
from pipeline_core.infra.guard import Guard
from pipeline_core.protocol.networks import BASE

PAYEE, OTHER_PAYEE = "0x" + "a1" * 20, "0x" + "b2" * 20
URL = "https://api.skies.example/v1/forecast"
CITY = {"type": "string", "description": "Where to look"}
NEEDS_CITY = {"type": "object", "properties": {"city": CITY}, "required": ["city"]}


def offer(**changes):
    terms = {"scheme": "exact", "network": BASE.id, "asset": BASE.usdc, "payTo": PAYEE}
    domain = {"name": "USD Coin", "version": "2"}
    return terms | {"maxTimeoutSeconds": 60, "extra": domain} | changes


def older(url=URL, method="GET", *, version=1, price=1000, output=None, terms=None, **request):
    schema = {"input": {"type": "http", "method": method, **request}, "output": output}
    stated = offer(maxAmountRequired=str(price), resource=url, outputSchema=schema)
    stated |= {"network": "base" if version == 1 else BASE.id, "description": "Tells the weather"}
    return {"resource": url, "x402Version": version, "accepts": [stated | (terms or {})]}


def current(url=URL, method="GET", *, shows=None, template=None, gives=None, **schemas):
    bazaar = {
        "info": {
            "input": {"type": "http", "method": method, **(shows or {})},
            "output": {"type": "json", "example": gives},
        },
        "schema": {"properties": {"input": {"properties": schemas}}},
        "routeTemplate": template,
    }
    listed = {"resource": url, "type": "http", "x402Version": 2, "description": "Tells the weather"}
    return listed | {"accepts": [offer(amount="1000")], "extensions": {"bazaar": bazaar}}


def challenge(url=URL, method="GET", **declared):
    body = current(url, method, **declared)
    body["resource"] = {"url": url, "description": body.pop("description")}
    return {"method": method, "url": url, "body": body}


def imported(*records, into=None, guard=None, **options):
    return import_records(records, into or {}, BASE, guard or Guard(), **options)


def entry_of(record):
    result = imported(record)
    assert not result.left_out
    [entry] = result.entries.values()
    return entry


MARKET = [
    older("https://a.example/ping"),
    older("https://b.example/geocode", queryParams={"city": CITY | {"required": True}}),
    older("https://c.example/chat", "POST", bodyFields={"turns": {"type": "array"}}),
    older("https://d.example/draw", queryParams={"prompt": "What the picture shows"}),
    older("https://e.example/scan", "POST", version=2, body={"url": "https://x.example", "n": 2}),
    older("https://f.example/enrol", "POST", version=2, queryParams={"origin": "x.example"}),
    older("https://g.example/jobs", "POST", **NEEDS_CITY | {"type": "http"}),
    older("https://h.example/sort", "POST", output={"input": {"bodyFields": {"city": CITY}}}),
    older("https://i.example/tips?city=Oslo&key=7", queryParams={"city": CITY}, price=250_000),
    current("https://j.example/price/ETH", template="/price/:symbol", gives={"price": 1}),
    current("https://k.example/notes", "PUT", body=NEEDS_CITY, shows={"queryParams": {"n": 1}}),
    current("https://l.example/notes/:note", "DELETE"),
    challenge("https://m.example/sky", queryParams=NEEDS_CITY),
    challenge("https://n.example/sky", "POST", body=NEEDS_CITY)["body"],
]
