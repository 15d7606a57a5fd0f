"""Following a Location, which is someone else's text."""

from collections.abc import Callable

import httpx

from pipeline_core.infra.guard import Forbidden
from pipeline_core.infra.http import HttpFailure, Reply

MOST_REDIRECTS = 3


def is_redirect(reply: Reply) -> bool:
    return reply.status in (301, 302, 303, 307, 308) and "location" in reply.headers


def join(url: str, location: str) -> str:
    try:
        return str(httpx.URL(url).join(location.strip()))
    except (httpx.InvalidURL, ValueError):
        raise Forbidden("redirects to one that is not valid") from None


def same_origin(one: str, other: str) -> bool:
    first, second = ((u.scheme, u.raw_host, u.port) for u in map(httpx.URL, (one, other)))
    return first == second


def follow(get: Callable[[str], Reply], url: str) -> tuple[str, Reply]:
    """The first answer that is no redirect, and where it came from. `get` judges each hop."""
    for _ in range(MOST_REDIRECTS + 1):
        if not is_redirect(reply := get(url)):
            return url, reply
        url = join(url, reply.headers["location"])
    raise HttpFailure(f"more than {MOST_REDIRECTS} redirects")
