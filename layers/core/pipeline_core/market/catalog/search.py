"""Searching the deployed and the published agents as one catalog."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.infra import aws
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger
from pipeline_core.language.entries import Agent
from pipeline_core.language.registry import Registry, deployed_ids
from pipeline_core.market.catalog.search_index import SearchIndex

_KEY = "search-1.sqlite"
MISSING = ""  # the version of a file that has not been written


@part
class SearchFile:
    """The published agents' search index, as one object in S3."""

    bucket: str

    def version(self) -> str:
        try:
            return aws.s3().head_object(Bucket=self.bucket, Key=_KEY)["ETag"]
        except ClientError as error:
            if _status(error) != 404:
                raise
            return MISSING

    def download(self, path: Path) -> str:
        """Returns the version that it got."""
        answer = aws.s3().get_object(Bucket=self.bucket, Key=_KEY)
        with path.open("wb") as file:
            copyfileobj(answer["Body"], file)
        return answer["ETag"]

    def replace(self, version: str, agents: Mapping[str, Agent]) -> bool:
        """False if someone else has written it since `version`."""
        unchanged: Any = {"IfNoneMatch": "*"} if version == MISSING else {"IfMatch": version}
        with TemporaryDirectory() as folder:
            index = SearchIndex(path := Path(folder, _KEY))
            index.add(agents)
            index.seal()
            body = path.read_bytes()
        try:
            aws.s3().put_object(Bucket=self.bucket, Key=_KEY, Body=body, **unchanged)
        except ClientError as error:
            if _status(error) not in (409, 412):
                raise
            return False
        return True


def _status(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


@dataclass
class SearchAgents:
    file: SearchFile
    deployed: Registry
    _index: SearchIndex | None = field(default=None, init=False)
    _version: str | None = field(default=None, init=False)

    def __call__(self, text: str, max_price: int | None, start: int, count: int) -> Registry:
        return self._current().search(text, max_price, start, count)

    def _current(self) -> SearchIndex:
        try:
            version = self.file.version()
            if self._index is None or version != self._version:
                return self._load(version)
        except (BotoCoreError, ClientError) as error:
            if self._index is None:
                raise
            logger.warning("Searching the last copy of the catalog", cause=type(error).__name__)
        return self._index

    def _load(self, version: str) -> SearchIndex:
        # The file is unlinked while open, so that a process which is killed leaves /tmp empty.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "search.sqlite")
            if version != MISSING:
                version = self.file.download(path)
            index = SearchIndex(path)
            # Scores from two indexes can't be compared, so the deployed agents join this one.
            index.drop(deployed_ids(self.deployed))
            index.add(self.deployed)
        if self._index:
            self._index.close()
        self._index, self._version = index, version
        return index
