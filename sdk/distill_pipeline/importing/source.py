"""Reading every record of a listing, from a file or from the pages of a URL."""

import json
import re
from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from time import sleep
from typing import Any

import httpx
from socksio import SOCKSError

from distill_pipeline.connection import LONGEST_PAUSE, open_http, retry_after
from distill_pipeline.files import Unreadable, fix_for
from distill_pipeline.importing.loose import at, parse
from pipeline_core.protocol.limits import MB

__all__ = ["Unreadable", "read_source"]

_PAGE = 1000  # the most that the Bazaar gives
_MOST_RECORDS = 500_000
_PAGE_BYTES = 64 * MB
_TRIES = 5


def read_source(source: str) -> list[Any]:
    if not re.match(r"\s*https?://", source, re.IGNORECASE):
        try:
            return _records(_document(Path(source).read_bytes()))
        except OSError as error:
            raise Unreadable(f"can't be read: {error.strerror}") from None
    try:
        url = httpx.URL(source.strip())
        with open_http(url) as http:
            return _pages(http, url)
    except Unreadable:
        raise
    except (httpx.InvalidURL, ValueError) as error:
        raise Unreadable(f"can't be fetched: {str(error).rstrip('.')}") from None


def _pages(http: httpx.Client, url: httpx.URL) -> list[Any]:
    """The first request is as it was typed, since a signed URL allows nothing more."""
    records: list[Any] = []
    last = None
    while True:
        document = _fetch(http, url)
        page, paging = _records(document), at(document, "pagination")
        if page and page == last:
            raise Unreadable("gives the same page whatever the offset")
        records += (last := page)
        if len(records) > _MOST_RECORDS:
            raise Unreadable(f"has more than the limit of {_MOST_RECORDS:,} listings")
        offset = (_count(paging.get("offset")) or _count(url.params.get("offset"))) + len(page)
        total = _count(paging.get("total"))
        if not page or not paging or 0 < total <= offset:
            return records
        url = url.copy_merge_params({"offset": offset, "limit": url.params.get("limit", _PAGE)})


def _count(value: Any) -> int:
    return int(value) if re.fullmatch(r"[0-9]{1,9}", str(value)) else 0


def _fetch(http: httpx.Client, url: httpx.URL) -> Any:
    for tries_left in reversed(range(_TRIES)):
        pause = 2.0 ** (_TRIES - 1 - tries_left)
        try:
            with http.stream("GET", url, follow_redirects=True) as response:
                if response.is_success:
                    return _document(_body(response))
                if response.status_code == 402:
                    return {"url": str(url), "method": "GET", "body": _challenge(response)}
                problem = f"answered HTTP {response.status_code}"
                if response.status_code != 429 and not response.is_server_error:
                    break
                pause = retry_after(response.headers) or pause
        except (httpx.RequestError, SOCKSError) as error:
            problem = f"gave no answer ({type(error).__name__})"
        if tries_left:
            sleep(min(pause, LONGEST_PAUSE))
    raise Unreadable(problem)


def _challenge(response: httpx.Response) -> Any:
    with suppress(KeyError, ValueError):
        return parse(b64decode(response.headers["payment-required"] + "=="))
    return _document(_body(response))


def _body(response: httpx.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > _PAGE_BYTES:
            raise Unreadable(f"has a page over the limit of {_PAGE_BYTES // MB} MB")
    return bytes(body)


def _document(data: bytes) -> Any:
    if not data.strip():
        raise Unreadable("is empty")
    try:
        return parse(data)
    except json.JSONDecodeError as error:
        raise Unreadable(f"is not JSON: {error}{fix_for(error)}") from None


def _records(document: Any) -> list[Any]:
    if "accepts" in at(document) or "accepts" in at(document, "body"):
        return [document]
    for records in (document, at(document).get("items"), at(document).get("resources")):
        if isinstance(records, list):
            return records
    raise Unreadable('is not a listing: it has neither "items" nor the "accepts" of a 402')
