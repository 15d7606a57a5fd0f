"""Ranking agents by their words, in an SQLite database."""

import re
import sqlite3
import unicodedata
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pipeline_core.language.entries import Agent
from pipeline_core.market.catalog.table import as_text, from_text

QUERY_WORDS = 16
RANKED_MATCHES = 35_000  # of a word with an agent: each takes a microsecond or two to score

# A row's number starts with its price. So a limit on price is a range of rows, which FTS5 can
# skip to, and the cheaper of two equal matches comes first.
_SERIALS = 2**20
_DEAREST = 2**42

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS stamp (value TEXT);
    CREATE TABLE IF NOT EXISTS agents (number INTEGER PRIMARY KEY, id TEXT UNIQUE, entry TEXT);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
        name, description, fields, tokenize = 'porter unicode61 remove_diacritics 2'
    );
"""
_RANKED = """
    SELECT rowid FROM words WHERE words MATCH :words AND rowid < :below
    ORDER BY rowid IS NOT :named, bm25(words, 3, 2, 0.5), rowid LIMIT :count OFFSET :start
"""
_BY_ID = "SELECT number FROM agents WHERE +number < :below ORDER BY id LIMIT :count OFFSET :start"

_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_DOER = re.compile(r"([a-z]{4,30})[eo]rs?")
_FILLER = re.compile(
    "an?|and|any|are|at|by|can|do|for|from|how|i|in|is|it|me|my|of|on|or|that|the|to|what|with"
)


class SearchIndex:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def add(self, agents: Mapping[str, Agent]) -> None:
        with self._db as db:
            [first] = db.execute("SELECT max(number % ?) FROM agents", [_SERIALS]).fetchone()
            cheapest_first = sorted(agents.items(), key=lambda pair: (pair[1].max_price, pair[0]))
            for serial, (agent_id, agent) in enumerate(cheapest_first, (first or 0) + 1):
                number = min(agent.max_price, _DEAREST) * _SERIALS + serial
                db.execute(
                    "INSERT INTO agents VALUES (?, ?, ?)", [number, agent_id, as_text(agent)]
                )
                db.execute(
                    "INSERT INTO words (rowid, name, description, fields) VALUES (?, ?, ?, ?)",
                    [number, *_columns(agent_id, agent)],
                )

    def drop(self, ids: Collection[str]) -> None:
        with self._db as db:
            for number in filter(None, map(self._number_of, ids)):
                db.execute("DELETE FROM agents WHERE number = ?", [number])
                db.execute("DELETE FROM words WHERE rowid = ?", [number])

    def seal(self) -> None:
        """Make the file compact, and unlike any other, so that its ETag names one version."""
        with self._db as db:
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
            db.execute("INSERT INTO stamp VALUES (?)", [uuid.uuid4().hex])
        self.close()

    def close(self) -> None:
        self._db.close()

    def search(self, text: str, max_price: int | None, start: int, count: int) -> dict[str, Agent]:
        """Best first, and an agent whose id is the text before all. With no text, in id order."""
        most = _DEAREST if max_price is None else min(max_price, _DEAREST)
        page = {"below": (most + 1) * _SERIALS, "start": start, "count": count}
        if not (text := text.strip()):
            numbers = self._db.execute(_BY_ID, page).fetchall()
        elif words := self._rarest(_terms(text)):
            named = self._number_of(text.lower()) if text.isascii() else None
            numbers = self._db.execute(_RANKED, page | {"words": words, "named": named}).fetchall()
        else:
            return {}
        read = "SELECT id, entry FROM agents WHERE number = ?"
        rows = (self._db.execute(read, number).fetchone() for number in numbers)
        return {agent_id: from_text(entry) for agent_id, entry in rows}

    def _rarest(self, terms: list[str]) -> str:
        """A query for as many of them as we have time for. A common word says the least."""
        count = "SELECT count(*) FROM words WHERE words MATCH ?"
        matches = {term: self._db.execute(count, [term]).fetchone()[0] for term in terms}
        rarest = sorted(filter(matches.get, terms), key=matches.__getitem__)
        while rarest[1:] and sum(matches[term] for term in rarest) > RANKED_MATCHES:
            rarest.pop()
        return " OR ".join(rarest)

    def _number_of(self, agent_id: str) -> int | None:
        row = self._db.execute("SELECT number FROM agents WHERE id = ?", [agent_id]).fetchone()
        return int(row[0]) if row else None


def _columns(agent_id: str, agent: Agent) -> list[str]:
    # Only a listed URL is public. An operator's own may carry a token.
    url = urlsplit(agent.url if agent.imported else "")
    name = dict.fromkeys(_words(f"{agent_id} {url.hostname or ''} {unquote(url.path)}"))
    fields = [f"{field} {spec.description or ''}" for field, spec in agent.inputs.items()]
    prose = [agent.description, " ".join([*fields, *(agent.outputs or ())])]
    return [" ".join(words) for words in (name, *map(_words, prose))]


def _words(text: str) -> list[str]:
    """CoinGecko and tokenAddress are found whole, and by their parts."""
    words = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        parts = _HUMP.split(word)
        words += [word, *parts] if parts[1:] else parts
    return [word.lower() for word in words]


def _terms(text: str) -> list[str]:
    """Each is quoted, and holds no quote, so none is an operator."""
    words = list(dict.fromkeys(_words(text)))
    telling = [word for word in words if not _FILLER.fullmatch(word)] or words
    # People ask for a scraper, agents say that they scrape, and the stemmer keeps those apart.
    doers = filter(None, map(_DOER.fullmatch, telling))
    return [f'"{word}"' for word in [*telling, *(f"{doer[1]}ing" for doer in doers)][:QUERY_WORDS]]
