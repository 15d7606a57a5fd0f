"""What marks a class that `bootstrap` makes once, from other parts."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def part(cls: type[_T]) -> type[_T]:
    """A dataclass that only mypy freezes. A cold start defines it in a third of the time."""
    return dataclass(cls, eq=False, repr=False)
