"""Reading a body as the gateway hands it over."""

import base64
import json

import pytest
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from pipeline_core.api.gateway import read_body
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import Rejection

QUOTES = json.dumps({"log": '"' * (limits.REQUEST_BYTES // 2 - 10)})
LAMBDAS_LIMIT = 6 * limits.MB


def event(body, *, encoded=False):
    return APIGatewayProxyEventV2({"body": body, "isBase64Encoded": encoded, "headers": {}})


def test_a_body_that_lambda_would_refuse_once_escaped_is_refused_with_a_way_round():
    assert len(QUOTES) < limits.REQUEST_BYTES < LAMBDAS_LIMIT < len(json.dumps(QUOTES))
    with pytest.raises(Rejection, match="application/octet-stream") as refused:
        read_body(event(QUOTES))
    assert refused.value.status == 413


def test_any_body_within_the_limit_fits_as_base64():
    encoded = base64.b64encode(QUOTES.encode()).decode()
    assert len(encoded) < limits.INLINE_RESPONSE_BYTES
    assert read_body(event(encoded, encoded=True)) == QUOTES.encode()
