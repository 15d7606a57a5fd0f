"""GET /: the console, as one page that carries its own styles and modules.

Fetched one by one, its modules would each start a function, and use up the route's allowance.
"""

import json
import posixpath
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template
from urllib.parse import quote, urlsplit

from pipeline_core.api.gateway import Answer

_RELATIVE = re.compile(r'(?<=from ")\.\.?/[\w./-]+\.js(?=";$)', re.MULTILINE)
_UNESCAPED = " !$&'()*+,/:;=>@[]^`{|}"  # not <, which could end the script element
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class GetConsole:
    """Reads nothing until the page is asked for, so that other routes start no slower."""

    folder: Path
    public_url: str
    link_to: Callable[[str], str]  # an object's key → its presigned URL

    def __call__(self) -> Answer:
        nonce = secrets.token_urlsafe(18)
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
            f"connect-src {self._reachable}; img-src data:; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'; require-trusted-types-for 'script'"
        )
        page = Template(self._files["index.html"]).substitute(self._parts, nonce=nonce)
        headers = {**_HEADERS, "Content-Security-Policy": policy}
        return Answer(200, {"Content-Type": "text/html; charset=utf-8", **headers}, page)

    @cached_property
    def _files(self) -> dict[str, str]:
        paths = sorted(p for p in self.folder.rglob("*") if p.suffix in (".html", ".css", ".js"))
        return {p.relative_to(self.folder).as_posix(): p.read_text(encoding="utf-8") for p in paths}

    @cached_property
    def _parts(self) -> dict[str, str]:
        files = self._files.items()
        modules = {f"console/{n}": _data_url(n, text) for n, text in files if n.endswith(".js")}
        styles = "\n".join(text for name, text in files if name.endswith(".css"))
        return {"styles": styles, "modules": json.dumps({"imports": modules})}

    @cached_property
    def _reachable(self) -> str:
        """The API, the bucket that a large status redirects to, and the sandbox's test wallet."""
        bucket = urlsplit(self.link_to("any"))
        wallet = " http://127.0.0.1:*" if urlsplit(self.public_url).hostname in _LOOPBACK else ""
        return f"'self' {bucket.scheme}://{bucket.netloc}{wallet}"


def _data_url(name: str, source: str) -> str:
    """Nothing is relative to a data: URL, so what it imports goes by its name in the import map."""
    folder = posixpath.dirname(f"console/{name}")
    source = _RELATIVE.sub(lambda path: posixpath.normpath(f"{folder}/{path[0]}"), source)
    source += f"//# sourceURL=console/{name}"
    return f"data:text/javascript;charset=utf-8,{quote(source, safe=_UNESCAPED)}"
