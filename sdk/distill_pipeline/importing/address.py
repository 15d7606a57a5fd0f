"""A listed seller's URL, and the id that is made from it."""

import hashlib
import re
import unicodedata
from urllib.parse import unquote, urlsplit

from distill_pipeline.importing.loose import LeftOut
from pipeline_core.infra.guard import Forbidden, Guard, host_of

_PARAMETER = re.compile(r":([A-Za-z_]\w*)\??|\{([\w.-]+)\}|\[(\w+)\]", re.ASCII)
# Words that nearly every URL has, and those that mean nothing to a reader.
_NOISE = re.compile(r"www|api|x402|v[0-9]+|(0x)?(?=.*[0-9])[0-9a-f]{8,}|(?=.*[0-9]).{20,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLATFORM = re.compile(
    r"(-production)?(\.up\.railway|\.vercel|\.netlify|\.onrender|\.fly|\.workers|\.ngrok-free)?"
    r"\.[^.]+$"
)
_HOST_LENGTH, _PATH_LENGTH = 20, 27


def seller_url(listed: str, template: str, guard: Guard) -> tuple[str, dict[str, str]]:
    """With {name} for each parameter of its path, and the values that the listing shows there."""
    listed = listed.replace(" ", "%20")
    try:
        checked = guard.check_url(listed)
        url = urlsplit(listed)
    except Forbidden as forbidden:
        raise LeftOut(f"has a URL that {forbidden}") from None
    except ValueError:
        raise LeftOut("has a URL that is not valid") from None
    host = host_of(checked)
    # A seller behind a proxy lists the http:// that it sees. A payment must not travel that way.
    proxied = url.port is None and host not in guard.private_hosts and host[-1].isalpha()
    segments, examples = (url.path or "/").split("/"), {}
    for place, name in _parameters(segments, template).items():
        if not _name_in(segments[place]) and segments[place] != "*":
            examples[name] = unquote(segments[place])
        segments[place] = f"{{{name}}}"
    scheme = "https" if proxied else url.scheme
    url = url._replace(scheme=scheme, netloc=url.netloc.lower(), path="/".join(segments))
    return url._replace(fragment="").geturl(), examples


def _parameters(segments: list[str], template: str) -> dict[int, str]:
    """A template counts only if it fits the path, or its end: a router may be under a prefix."""
    own = {place: name for place, part in enumerate(segments) if (name := _name_in(part))}
    parts = template.rstrip("/").split("/")[1:] if template.startswith("/") else []
    start = len(segments) - (not segments[-1]) - len(parts)
    if start < 1:
        return own
    names = {place: _name_in(part) for place, part in enumerate(parts, start)}
    fixed = [place for place, name in names.items() if not name]
    if (fixed or start == 1) and all(segments[place] == parts[place - start] for place in fixed):
        return own | {place: name for place, name in names.items() if name}
    return own


def _name_in(segment: str) -> str | None:
    match = _PARAMETER.fullmatch(unquote(segment))
    return next(filter(None, match.groups())) if match else None


def agent_id(method: str, url: str, digits: int = 6) -> str:
    """It depends on nothing else, so every import of one route agrees, whatever is beside it."""
    parts = urlsplit(url)
    host = _words(_PLATFORM.sub("", parts.hostname or ""))
    path = _words(re.sub(r"\{.*?\}", "", unquote(parts.path)))
    path = [word for word in path if word not in host]
    while len("-".join(host)) > _HOST_LENGTH and host[1:]:
        host.pop()
    while len("-".join(path)) > _PATH_LENGTH and path[1:]:  # its end says the most
        path.pop(0)
    digest = hashlib.sha256(f"{method} {url}".encode()).hexdigest()[:digits]
    name = "-".join(filter(None, ["-".join(host)[:_HOST_LENGTH], "-".join(path)[:_PATH_LENGTH]]))
    # A step is named after its agent, and a template can't name one that starts with a digit.
    return f"{name if name[:1].isalpha() else f'x{name}'}-{digest}"


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = re.findall(r"[a-z0-9]+", _UUID.sub("", plain))
    return [word for word in dict.fromkeys(words) if not _NOISE.fullmatch(word)]
