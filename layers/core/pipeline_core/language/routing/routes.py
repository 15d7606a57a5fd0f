"""What one call is sent, and where each of its fields comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline_core.language.entries import Agent, Input
from pipeline_core.language.routing import inputs
from pipeline_core.language.routing.scope import Found, Later
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import StepFailure, one_line, quoted
from pipeline_core.protocol.rawjson import Json

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_KEY = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


@dataclass(frozen=True)
class Displaced:
    """A value in the payload that an output takes the place of, or may."""

    pointer: str
    by: Sequence[Agent] = ()  # whose field of the same name does so; none if a mapping does


@dataclass
class Route:
    fields: dict[str, Json | Later] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    downloads: dict[str, Json | Later] = field(default_factory=dict)  # field → its URL
    passes_through: bool = False
    warnings: list[str] = field(default_factory=list)
    quote_warnings: list[str] = field(default_factory=list)  # running settles them
    displaced: dict[str, Displaced] = field(default_factory=dict)

    @property
    def known(self) -> dict[str, Json]:
        return {name: value for name, value in self.fields.items() if isinstance(value, Json)}

    def put(self, name: str, found: Found, spec: Input | None) -> None:
        value = found.value
        if spec and isinstance(value, Json):
            try:
                value = inputs.fit(value, spec)
            except inputs.Unfit as unfit:
                message = f"{quoted(name)} {unfit} (it comes from {one_line(found.origin, 120)})"
                raise StepFailure("invalid_input", message) from None
        self.fields[name], self.origins[name] = value, found.origin


def line_for(name: str, pointer: str) -> str:
    """The line of a workflow step's input that sets a field from this place in the payload."""
    steps = (
        f"[{token}]" if token.isdecimal() else f".{_bare_or_quoted(token, _IDENTIFIER)}"
        for token in rawjson.tokens(pointer)[1:]
    )
    template = rawjson.dump(f"{{{{ payload{''.join(steps)} }}}}").decode()
    return one_line(f"{_bare_or_quoted(name, _KEY)}: {template}", 200)


def _bare_or_quoted(name: str, bare: re.Pattern[str]) -> str:
    return name if bare.fullmatch(name) else rawjson.dump(name).decode()
