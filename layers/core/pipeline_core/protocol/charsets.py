"""Text in whatever charset a Content-Type declares."""

from email.message import Message

_NOT_CHARSETS = ("idna", "punycode")  # Python decodes these too, in quadratic time


def read_content_type(header: str) -> tuple[str, str]:
    """The media type, which is empty if none is given, and the charset."""
    parsed = Message()
    parsed["content-type"] = header
    return parsed.get_content_type() if "/" in header else "", parsed.get_content_charset("utf-8")


def as_utf8(body: bytes, charset: str) -> bytes | None:
    """None if it is not valid text in that charset."""
    try:
        return None if any(n in charset for n in _NOT_CHARSETS) else body.decode(charset).encode()
    except (LookupError, ValueError):
        return None
