"""The published agents' search index, as one object in S3."""

from collections.abc import Mapping
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any

from botocore.exceptions import ClientError

from pipeline_core.infra import aws
from pipeline_core.infra.part import part
from pipeline_core.language.entries import Agent
from pipeline_core.market.catalog.search_index import SearchIndex

_KEY = "search-1.sqlite"
MISSING = ""  # the version of a file that has not been written


@part
class SearchFile:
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
