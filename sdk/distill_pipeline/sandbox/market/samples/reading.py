"""Search, scrape and summarize, over the corpus. None of them dials anything."""

import math
import re
from collections import Counter
from typing import ClassVar

from pydantic import Field

from ..stand_ins.stand_in import Input, Json
from .corpus import PAGES, Page
from .sample import Refusal, Sample

FEWEST_RESULTS = 3

_COMMON = re.compile(
    r"an?|and|are|as|at|be|by|can|do|does|for|from|has|how|i[fnst]|its|no|not|o[fnr]|s|so|that|the|"
    r"their|then|this|to|what|when|which|who|why|with"
)
# A template writes a list of texts into a prompt as JSON, so its punctuation parts sentences too.
_BETWEEN_SENTENCES = re.compile(r'(?<=[.!?])\s+|\n|\\n|[\[{]+"|"[,:]"|"[\]}]+,?')


class _Query(Input):
    query: str = Field(pattern=r"\S", description="The words to look for.")
    # Any number, because a payload's own "limit", such as a price, is routed here by its name.
    limit: float = Field(5, description="The most results to give. 5 by default.")


class _Address(Input):
    url: str = Field(description="The URL of one of search's results.")


class _Prompt(Input):
    prompt: str = Field(pattern=r"\S", description="The text to summarize.")
    sentences: int = Field(3, ge=1, description="The most sentences to keep. 3 by default.")


class Search(Sample):
    id = "search"
    description = "Searches a dozen pages about x402, USDC, Base, agents and ETH's price."
    price = 2000
    takes = _Query
    example: ClassVar[Json] = {"query": "What is x402?"}
    outputs = ("results",)

    def work(self, given: _Query) -> Json:
        wanted = set(_words(given.query))
        scores = {page: _relevance(page, wanted) for page in PAGES}
        ranked = sorted(PAGES, key=lambda page: -scores[page])
        found = max(FEWEST_RESULTS, sum(score > 0 for score in scores.values()))
        return {
            "results": [
                {"title": page.title, "url": page.url, "snippet": _snippet(page, wanted)}
                for page in ranked[: min(found, max(1, int(given.limit)))]
            ]
        }


class Scrape(Sample):
    id = "scrape"
    description = "Gives the title and text of a page that search found."
    price = 1000
    takes = _Address
    example: ClassVar[Json] = {"url": PAGES[0].url}
    outputs = ("url", "title", "text")

    def work(self, given: _Address) -> Json:
        url = re.split(r"[?#]", given.url.strip())[0].rstrip("/")
        for page in PAGES:
            if page.url == url:
                return page._asdict()
        message = f"The sandbox has only the pages that search finds, such as {PAGES[0].url}."
        raise Refusal(404, "unknown_page", message)


class Summarize(Sample):
    id = "summarize"
    description = "Summarizes a prompt by keeping its most typical sentences."
    price = 3000
    takes = _Prompt
    example: ClassVar[Json] = {"prompt": "x402 pays for HTTP requests. It settles in USDC."}
    outputs = ("summary",)

    def work(self, given: _Prompt) -> Json:
        words = {sentence: set(_words(sentence)) for sentence in _sentences(given.prompt)}
        uses = Counter(word for own in words.values() for word in own)

        def worth(sentence: str) -> tuple[bool, float]:
            """Statements come before headings, questions and instructions that end in a colon."""
            own = words[sentence]
            shared = sum(uses[word] - 1 for word in own)
            return sentence.endswith((".", "!")), shared / math.sqrt(len(own) + 1)

        kept = set(sorted(words, key=worth, reverse=True)[: given.sentences])
        return {"summary": " ".join(sentence for sentence in words if sentence in kept)}


def _words(text: str) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    return [word.removesuffix("s") for word in words if not _COMMON.fullmatch(word)]


def _sentences(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _BETWEEN_SENTENCES.split(text))))


def _relevance(page: Page, wanted: set[str]) -> float:
    """A word counts for more in the title, and for less each time that it is repeated."""
    uses = Counter(_words(page.title) * 3 + _words(page.text))
    return sum(math.log1p(count) for word, count in uses.items() if word in wanted)


def _snippet(page: Page, wanted: set[str]) -> str:
    return max(_sentences(page.text), key=lambda one: len(wanted.intersection(_words(one))))
