"""The `world` fixture's short cut to moto's DynamoDB answers as the way over HTTP does."""

import boto3
import pytest
from botocore.exceptions import ClientError, ParamValidationError

from pipeline_core.infra import aws
from tests.harness.aws import open_aws

TABLE = {"TableName": "TasksTable"}
KEY = {"pk": {"S": "a"}}
ITEM = KEY | {"data": {"B": b"\xff\0"}, "queue": {"S": "q"}, "due_at": {"N": "1"}}
NEW = {"ConditionExpression": "attribute_not_exists(pk)"}
DUE = {"IndexName": "due", "KeyConditionExpression": "#q = :q"}
DUE |= {
    "ExpressionAttributeNames": {"#q": "queue"},
    "ExpressionAttributeValues": {":q": {"S": "q"}},
}
ADD = {"UpdateExpression": "ADD n :n", "ExpressionAttributeValues": {":n": {"N": "2"}}}


def puts(*keys):
    return {"TransactItems": [{"Put": TABLE | NEW | {"Item": {"pk": {"S": key}}}} for key in keys]}


def sized(size):
    return TABLE | {"Item": KEY | {"data": {"B": b"x" * size}}}


def outcome(client, operation, request):
    client.put_item(**TABLE, Item=ITEM)
    try:
        answer = getattr(client, operation)(**request)
    except ClientError as error:
        answer = error.response | {"raised": type(error).__name__}
    except ParamValidationError as error:
        answer = {"raised": str(error)}
    answer.pop("ResponseMetadata", None)
    return answer, client.scan(**TABLE)["Items"]


@pytest.mark.parametrize(
    ("operation", "request_", "refused"),
    [
        ("batch_get_item", {"RequestItems": {"TasksTable": {"Keys": [KEY]}}}, False),
        ("batch_get_item", {"RequestItems": {"TasksTable": {"Keys": [KEY, KEY]}}}, True),
        ("get_item", {"TableName": "missing", "Key": KEY}, True),
        ("query", TABLE | DUE, False),
        ("update_item", TABLE | ADD | {"Key": KEY, "ReturnValues": "ALL_NEW"}, False),
        ("put_item", sized(390_000), False),
        ("put_item", sized(410_000), True),
        ("put_item", TABLE | {"Item": KEY | {"n": {"N": 1}}}, True),
        ("put_item", TABLE | NEW | {"Item": KEY}, True),
        ("transact_write_items", puts("b", "c"), False),
        ("transact_write_items", puts("b", "a"), True),
        ("transact_write_items", puts("b", "b"), True),
        ("transact_write_items", puts(*map(str, range(101))), True),
    ],
)
def test_a_direct_call_ends_as_it_does_over_http(operation, request_, refused):
    with open_aws():
        direct = outcome(aws.dynamodb(), operation, request_)
    with open_aws():
        assert direct == outcome(boto3.client("dynamodb"), operation, request_)
    assert ("raised" in direct[0]) == refused
