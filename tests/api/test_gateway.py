"""Requests as the gateway hands them over."""

import base64
import json

import pytest

from pipeline_core.api.gateway import Request, Router, answer, read_body, unrouted
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import Rejection

QUOTES = json.dumps({"log": '"' * (limits.REQUEST_BYTES // 2 - 10)})
LAMBDAS_LIMIT = 6 * limits.MB


def event(body, *, encoded=False):
    return Request({"body": body, "isBase64Encoded": encoded, "headers": {}})


def test_a_body_that_lambda_would_refuse_once_escaped_is_refused_with_a_way_round():
    assert len(QUOTES) < limits.REQUEST_BYTES < LAMBDAS_LIMIT < len(json.dumps(QUOTES))
    with pytest.raises(Rejection, match="application/octet-stream") as refused:
        read_body(event(QUOTES))
    assert refused.value.status == 413


def test_any_body_within_the_limit_fits_as_base64():
    encoded = base64.b64encode(QUOTES.encode()).decode()
    assert len(encoded) < limits.INLINE_RESPONSE_BYTES
    assert read_body(event(encoded, encoded=True)) == QUOTES.encode()


@pytest.mark.parametrize(
    ("stage", "path", "status", "says"),
    [
        ("$default", "/tasks/a%20b", 200, "a b"),
        ("Prod", "/Prod/tasks/a", 200, "a"),
        ("task", "/tasks/a", 200, "a"),
        ("$default", "/tasks/a/b", 404, "not_found"),
        ("$default", "/a.json", 200, "found"),
        ("$default", "/a-json", 404, "not_found"),
        ("$default", "/fault", 503, "internal_error"),
    ],
)
def test_a_route_gets_its_parts_and_a_fault_becomes_a_503(stage, path, status, says):
    routes = {"GET /tasks/{id}": lambda _, id_: answer(200, {"code": id_}), "GET /fault": int}
    routes["GET /a.json"] = lambda _: answer(200, {"code": "found"})
    context = {"stage": stage, "http": {"method": "GET"}}
    reply = Router(routes)({"rawPath": path, "requestContext": context}, None)
    assert (reply["statusCode"], json.loads(reply["body"])["code"]) == (status, says)


def test_only_a_route_that_exists_is_said_to_take_another_method():
    routes = {"/openapi.json": ["get"]}
    assert unrouted("/openapi.json", routes).headers["Allow"] == "GET"
    assert unrouted("/openapi/json", routes).status_code == 404
