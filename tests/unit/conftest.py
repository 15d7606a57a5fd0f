import boto3
import pytest
from moto import mock_aws

from pipeline_core.infra import aws
from tests.unit.stall import Stall
from tests.unit.world import TEMPLATE, World

_TABLE_KEYS = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")


@pytest.fixture
def world():
    """The services on the template's own tables, in moto, with a fake for every outside party."""
    aws._client.cache_clear()
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        for table in ("TasksTable", "LedgerTable", "CatalogTable"):
            properties = TEMPLATE["Resources"][table]["Properties"]
            shape = {key: properties[key] for key in _TABLE_KEYS if key in properties}
            aws.dynamodb().create_table(TableName=table, **shape)
        boto3.client("s3").create_bucket(Bucket="bucket")
        yield World()
    aws._client.cache_clear()


@pytest.fixture
def stall(world):
    return Stall(world).open()
