"""What marks a class that `bootstrap` makes once, from other parts."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def part(cls: type[_T]) -> type[_T]:
    """A dataclass that only mypy freezes. Frozen ones would add 3% to a cold start."""
    return dataclass(cls, eq=False, repr=False)
