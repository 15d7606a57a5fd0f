"""Searching the deployed and the published agents as one catalog."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.infra.telemetry import logger
from pipeline_core.language.registry import Registry, deployed_ids
from pipeline_core.market.catalog.search_file import MISSING, SearchFile
from pipeline_core.market.catalog.search_index import SearchIndex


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
