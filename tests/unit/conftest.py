import boto3
import pytest
from moto import mock_aws

from distill_pipeline.sandbox.stack import read_template
from pipeline_core.infra import aws
from pipeline_core.store.tasks import Records


@pytest.fixture
def records():
    """The template's own two tables, in moto."""
    resources = read_template()["Resources"]
    keys = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")
    aws._client.cache_clear()
    with mock_aws():
        for table in ("TasksTable", "LedgerTable"):
            shape = {key: resources[table]["Properties"][key] for key in keys}
            boto3.client("dynamodb").create_table(TableName=table, **shape)
        yield Records("TasksTable", "LedgerTable")
    aws._client.cache_clear()
