"""What an expression reads. The walk that finds out also checks its roots and its calls."""

from collections.abc import Collection

from pipeline_core.planning.templates import corrections, syntax
from pipeline_core.planning.templates.failures import BadTemplate, UnknownRoot
from pipeline_core.planning.templates.functions import FUNCTIONS, KEY
from pipeline_core.planning.templates.syntax import Node
from pipeline_core.protocol.errors import did_you_mean, one_line

Path = tuple[str, ...]

_CHAINS = {"subexpression", "index_expression", "pipe"}
_PROJECTIONS = {"projection", "value_projection", "filter_projection"}
_END_A_PATH = {"literal", "multi_select_list", "multi_select_dict"}


def find(tree: Node, roots: Collection[str]) -> set[Path]:
    walk = _Walk(roots)
    walk.use(walk.follow(tree, (), 0, 0))
    return walk.found


class _Walk:
    def __init__(self, roots: Collection[str]) -> None:
        self.roots = roots
        self.found: set[Path] = set()

    def use(self, path: Path | None) -> None:
        if path:
            self.found.add(path)

    def follow(self, node: Node, at: Path | None, depth: int, start: int) -> Path | None:
        """Where `node` leads from `at`. `()` is above the roots, and None is no fixed place."""
        kind, start = node["type"], node.get("start", start)
        if depth > syntax.DEPTH:
            raise syntax.too_deep(start)
        if kind == "field":
            if at == () and node["value"] not in self.roots:
                hint = corrections.for_root(node["value"], self.roots, quoted="quoted" in node)
                raise UnknownRoot(node["value"], start, hint)
            return None if at is None else (*at, node["value"])
        if kind in ("identity", "current"):
            if at == ():
                hint = corrections.for_no_root(self.roots)
                raise BadTemplate("uses *, @ or [ ] in place of a root", start, hint)
            return at
        if kind == "index" and at and node["value"] >= 0:
            return (*at, str(node["value"]))
        if kind in ("index", "slice"):
            if node["children"][2:] == [0]:
                raise BadTemplate("has a slice with a step of 0", start, "Leave the step out.")
            self.use(at)
            return None
        if kind in _CHAINS:
            for child in node["children"]:
                at = self.follow(child, at, depth + 1, start)
            return at
        if kind == "expref":
            raise BadTemplate("has a stray &", start, "Only map() and the _by functions take one.")
        if at and kind in _END_A_PATH:
            self.use(at)
            at = None
        if kind == "function_expression":
            _check_call(node, start, follows_value=bool(at))
        for position, child in enumerate(node["children"]):
            if kind == "function_expression" and child["type"] == "expref":
                self.follow(child["children"][0], None, depth + 1, start)
            else:
                relative = kind in _PROJECTIONS and position > 0
                self.use(self.follow(child, None if relative else at, depth + 1, start))
        return None


def _check_call(node: Node, start: int, *, follows_value: bool) -> None:
    name, arguments = node["value"], node["children"]
    function = FUNCTIONS.get(name)
    if function is None:
        hint = did_you_mean(name, FUNCTIONS) or f"There are: {', '.join(sorted(FUNCTIONS))}."
        raise BadTemplate(f"calls the unknown function {one_line(name, 64)}()", start, hint)
    wanted = function.parameters
    if function.variadic:
        wanted = [wanted[0]] * max(len(arguments), 1)
    if len(arguments) != len(wanted):
        count = f"{len(arguments)} argument{'' if len(arguments) == 1 else 's'}"
        hint = f"It takes {len(wanted)}{' or more' if function.variadic else ''}."
        if follows_value and len(arguments) == len(wanted) - 1:
            hint += " The value goes inside, as the first."
        elif wanted == ["array"]:
            hint += f" Put the values in an array: {name}([a, b])."
        raise BadTemplate(f"gives {name}() {count}", start, hint)
    for position, (argument, kinds) in enumerate(zip(arguments, wanted, strict=True), 1):
        if (argument["type"] == "expref") != (kinds == KEY):
            hint = "Begin it with &, as in &price." if kinds == KEY else "Leave out the &."
            problem = f"gives {name}() the wrong kind of argument {position}"
            raise BadTemplate(problem, argument["start"], hint)
