"""The template's tables and bucket in moto, without the cost of pretending that they are far away.

Over its mock HTTP, signing, routing and serializing cost five times what moto's DynamoDB does. So
that client calls moto's handler directly. botocore still checks each request and emits its events,
and moto still judges every condition, transaction and limit.
"""

import threading
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from types import SimpleNamespace
from unittest import mock

from botocore import xform_name
from botocore.parsers import create_parser
from botocore.validate import validate_parameters
from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.base_backend import BackendDict
from moto.core.exceptions import JsonRESTError
from moto.core.model_instances import reset_model_data
from moto.core.models import botocore_stubber
from moto.dynamodb.responses import DynamoHandler

from distill_pipeline.sandbox.stack import read_template
from pipeline_core.infra import aws

TEMPLATE = read_template()
_TABLE_KEYS = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")
_new_client = aws._client.__wrapped__
_one_at_a_time = threading.Lock()  # or two threads could both meet one condition


@contextmanager
def open_aws():
    """Empty tables and an empty bucket. Every boto3 client talks to moto meanwhile."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(botocore_stubber, "enabled", new=True))
        stack.enter_context(mock.patch.object(aws, "_client", _client))
        stack.callback(reset_model_data)
        stack.callback(BackendDict.reset)
        for client in (aws.dynamodb(), aws.s3()):  # forget the handlers that a test registers
            stack.enter_context(mock.patch.object(client.meta, "events", copy(client.meta.events)))
        for name, resource in TEMPLATE["Resources"].items():
            if resource["Type"] == "AWS::DynamoDB::Table":
                shape = {k: v for k, v in resource["Properties"].items() if k in _TABLE_KEYS}
                aws.dynamodb().create_table(TableName=name, **shape)
        aws.s3().create_bucket(Bucket="bucket")
        yield


@cache
def _client(service):
    client = _new_client(service)
    if service == "dynamodb":
        client._resolve_endpoint_ruleset = lambda *_: (None, {}, {})
        client._convert_to_request_dict = _checked
        client._make_request = _answer
    return client


def _checked(api_params, operation_model, context, **_):
    validate_parameters(api_params, operation_model.input_shape)
    return {"parameters": api_params, "context": context, "headers": {}, "body": b""}


def _answer(operation, request, context):
    handler = DynamoHandler()
    handler.current_account, handler.region = DEFAULT_ACCOUNT_ID, context["client_region"]
    handler.body = handler.params = _copied(request["parameters"])
    try:
        with _one_at_a_time:
            status, answer = 200, _copied(getattr(handler, xform_name(operation.name))().result)
    except JsonRESTError as error:
        refusal = {"status_code": error.code, "headers": {}, "body": error.description.encode()}
        shape = operation.service_model.shape_for_error_code(error.error_type.split("#")[-1])
        parser = create_parser("json")
        status, answer = error.code, parser.parse(refusal, None) | parser.parse(refusal, shape)
    return SimpleNamespace(status_code=status), answer


def _copied(value):
    """As the wire would leave it: nothing is shared, and no member is null."""
    if isinstance(value, dict):
        return {name: _copied(member) for name, member in value.items() if member is not None}
    return [_copied(member) for member in value] if isinstance(value, list | tuple) else value
