"""What can be told about a `for_each` from its wording alone."""

import re

from pipeline_core.language.templates import Template
from pipeline_core.language.templates.syntax import Node
from pipeline_core.language.templates.template import Hole

_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


def named_array(for_each: Template) -> list[str] | None:
    """Where its array is, if it does no more than name one."""
    hole = for_each.parts[0]
    plain = isinstance(hole, Hole) and _PATH.fullmatch(hole.expression)
    return plain[0].split(".") if plain else None


def picks_from(for_each: Template) -> str | None:
    """The root whose own items it gives, if it only filters, cuts or reorders them."""
    hole = for_each.parts[0]
    return _picks_from(hole.tree, None) if isinstance(hole, Hole) else None


def _picks_from(node: Node, piped: str | None) -> str | None:
    match node:
        case {"type": "root", "value": str(root)}:
            return root
        case {"type": "current" | "identity"}:
            return piped
        case {"type": "pipe", "children": [left, right]}:
            return (root_of_left := _picks_from(left, piped)) and _picks_from(right, root_of_left)
        case (
            {"type": "projection" | "filter_projection", "children": [of, {"type": "identity"}, *_]}
            | {"type": "index_expression", "children": [of, {"type": "slice"}]}
            | {"type": "or_expression", "children": [of, {"type": "literal", "value": []}]}
            | {"type": "function_expression", "value": "sort_by" | "reverse", "children": [of, *_]}
        ):
            return _picks_from(of, piped)
    return None
