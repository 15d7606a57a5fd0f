"""A world's catalog, as its operator and its callers reach it."""

from distill_pipeline.operator.publishing import Publisher
from pipeline_core.api.discovery.catalog import get_agents
from pipeline_core.infra import aws
from pipeline_core.market.catalog.search import SearchFile
from pipeline_core.market.catalog.table import CatalogTable
from tests.harness.world import answered

BUCKET = "catalog"


class Catalog:
    def __init__(self, world):
        self.world = world
        aws.s3().create_bucket(Bucket=BUCKET)
        world.deploy(CatalogBucket=BUCKET)

    @property
    def publisher(self):
        parts = self.world.parts
        published = CatalogTable(parts.items, parts.settings.catalog_table)
        return Publisher(published, SearchFile(BUCKET), parts.registry, parts.settings.network_id)

    def publish(self, entries):
        return self.publisher.publish(entries)

    def search(self, **query):
        parts = self.world.parts
        return answered(lambda: get_agents(query, parts.search_agents, parts.settings))

    def ids(self, **query):
        return [agent["id"] for agent in self.search(**query).json["agents"]]
