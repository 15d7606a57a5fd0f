"""One expression, from text to the jmespath library's tree.

The library's public `compile` won't do. It reads `!a.b` as `(!a).b` and drops the parentheses that
would tell them apart, reads literals as floats, keeps no positions, shares its trees through a
cache and recurses without limit.
"""

import json
import re
from collections.abc import Collection
from typing import Any, ClassVar

from jmespath.exceptions import ParseError
from jmespath.lexer import Lexer
from jmespath.parser import Parser

from pipeline_core.language.templates import corrections, values
from pipeline_core.language.templates.failures import BadTemplate
from pipeline_core.language.templates.functions import FUNCTIONS
from pipeline_core.protocol import rawjson

Node = dict[str, Any]
Token = dict[str, Any]

DEPTH = 64

_CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_VALUES = {"unquoted_identifier", "quoted_identifier", "literal", "current", "root"}
_VALUE_ENDS = {*_VALUES, "rparen", "rbracket", "rbrace", "flatten"}
_AFTER_A_NAME = {"colon", "lparen", "dot", "lbracket", "filter", "flatten"}
_BEFORE_TEXT = {"eq", "ne", "lt", "lte", "gt", "gte", "or"}
_REGROUPED = {
    "not_expression": "Say what the ! covers: !(a == b), or (!a) == b.",
    "comparator": "Make one comparison at a time: a < b && b < c.",
}
_ESCAPE = re.compile(r"((?:\\u[0-9a-fA-F]{4})+|\\[\\/\"bfnrt])|\\(.)", re.DOTALL)


def parse(text: str, roots: Collection[str], *, dated: bool) -> Node:
    if not text:
        raise BadTemplate("is empty", 0, "Name a value, or write {{ '{{' }} for a literal {{.")
    try:
        tokens = list((_DatedLexer if dated else _Lexer)().tokenize(text))
        for neighbours in zip([{"type": "start"}, *tokens], tokens, tokens[1:], strict=False):
            _check(*neighbours, roots)
        return (_DatedParser if dated else _Parser)().tree(tokens)
    except ParseError as error:
        correction = corrections.for_syntax(text, error.lex_position, roots)
        raise BadTemplate("has bad syntax", error.lex_position, correction) from None


def too_deep(offset: int) -> BadTemplate:
    return BadTemplate(f"nests deeper than the limit of {DEPTH} levels", offset, "Simplify it.")


def _check(before: Token, token: Token, after: Token, roots: Collection[str]) -> None:
    """Refuse or correct what the library would accept, with a meaning that nobody intends."""
    kind, name, start = token["type"], token["value"], token["start"]
    if (kind in _VALUES and before["type"] in _VALUE_ENDS) or kind == before["type"] == "number":
        raise ParseError(start, name, kind)
    if not kind.endswith("identifier") or name in roots:
        return
    if before["type"] == "dot" or after["type"] in _AFTER_A_NAME:
        return
    if kind == "unquoted_identifier" and before["type"] == "pipe" and name in FUNCTIONS:
        correction = f"Write {name}(@). For the field, write @.{name}."
        raise BadTemplate(f"reads {name} as a field's name", start, correction)
    if kind == "unquoted_identifier" and (constant := _CONSTANTS.get(name.lower())):
        if name != constant:
            correction = f"Put the value in backticks: `{constant}`."
            raise BadTemplate(f"reads {name} as a field's name", start, correction)
        token.update(type="literal", value=json.loads(constant))
    last_argument = (before["type"], after["type"]) == ("comma", "rparen")
    if kind == "quoted_identifier" and (before["type"] in _BEFORE_TEXT or last_argument):
        field = f'For the field, write @."{corrections.shown(name)}".'
        correction = f"{corrections.for_double_quotes(name)} {field}"
        raise BadTemplate("has double quotes", start, correction)


class _Lexer(Lexer):  # type: ignore[misc]
    SIMPLE_TOKENS: ClassVar = Lexer.SIMPLE_TOKENS | {"$": "root"}

    def _consume_raw_string_literal(self) -> Token:
        start = self._position

        def unescape(escape: re.Match[str]) -> str:
            if escape[2] not in (None, "'"):
                raise BadTemplate("has an unknown escape", start, r"Write \\ for a backslash.")
            return escape[2] or str(json.loads(f'"{escape[1]}"'))

        text = _ESCAPE.sub(unescape, self._consume_until("'"))
        return {"type": "literal", "value": text, "start": start}

    def _consume_literal(self) -> Token:
        start = self._position
        text = self._consume_until("`").replace("\\`", "`")
        try:
            value = values.load(rawjson.parse(text.encode(errors="backslashreplace")))
        except rawjson.InvalidJson as error:
            correction = f"It {error}. Text goes in single quotes, as in 'text'."
            raise BadTemplate("has a bad literal", start, correction) from None
        return {"type": "literal", "value": value, "start": start}

    def _consume_number(self) -> str:
        start = self._position
        digits: str = super()._consume_number()
        if len(digits) > 100:  # Python refuses to convert a very long integer
            raise ParseError(start, digits, "number")
        return digits


class _DatedLexer(_Lexer):
    """In release 1.0, a backslash escaped only a quote."""

    _consume_raw_string_literal = Lexer._consume_raw_string_literal


class _DatedParser(Parser):  # type: ignore[misc]
    """The library's own grammar, as release 1.0 read it."""

    _depth = 0

    def tree(self, tokens: list[Token]) -> Node:
        self._tokens = tokens
        tree = self._expression()
        self._match("eof")
        return tree

    def _expression(self, binding_power: int = 0) -> Node:
        first = self._lookahead_token(0)
        self._depth += 1
        if self._depth > DEPTH:
            raise too_deep(first["start"])
        node: Node = super()._expression(binding_power)
        self._depth -= 1
        node.setdefault("start", first["start"])
        return node

    def _token_nud_unquoted_identifier(self, token: Token) -> Node:
        """A name is `leading` unless it follows a dot, and only then can it be a root."""
        leading = self._index < 2 or self._lookahead(-2) != "dot"
        alone = self._current_token() not in _AFTER_A_NAME
        field = super()._token_nud_unquoted_identifier(token)
        return {**field, "leading": leading, "alone": alone, "start": token["start"]}

    def _token_nud_quoted_identifier(self, token: Token) -> Node:
        return {**self._token_nud_unquoted_identifier(token), "quoted": True}


class _Parser(_DatedParser):
    # `!` takes the whole path after it, and stops at a comparison.
    BINDING_POWER: ClassVar = Parser.BINDING_POWER | {"not": 8, "root": 0}

    def _token_nud_root(self, token: Token) -> Node:
        self._match("dot")
        name = self._lookahead_token(0)
        self._match_multiple_tokens(["unquoted_identifier", "quoted_identifier"])
        return {"type": "root", "value": name["value"], "children": []}

    def _token_nud_lparen(self, token: Token) -> Node:
        return {**super()._token_nud_lparen(token), "grouped": True}

    def _parse_projection_rhs(self, binding_power: int) -> Any:
        # The library ends `a.*.b.c` after `b`.
        after_dot = binding_power == self.BINDING_POWER["dot"]
        power = self.BINDING_POWER["star"] if after_dot else binding_power
        return super()._parse_projection_rhs(power)

    def _parse_comparator(self, left: Node, comparator: str) -> Any:
        if left["type"] in _REGROUPED and "grouped" not in left:
            start = self._lookahead_token(-1)["start"]
            raise BadTemplate("compares a condition", start, _REGROUPED[left["type"]])
        return super()._parse_comparator(left, comparator)

    def _token_led_or(self, left: Node) -> Node:
        node: Node = super()._token_led_or(left)
        right = node["children"][1]
        if left["type"] == "comparator" and "grouped" not in left and _is_constant(right):
            correction = "Compare each time: a == 'x' || a == 'y'."
            raise BadTemplate("has a value in place of a condition", right["start"], correction)
        if right["type"] == "comparator" and all(map(_is_constant, right["children"])):
            correction = "Put a default in parentheses: (a || `0`) > `1`."
            raise BadTemplate("compares two constants", right["start"], correction)
        return node


def _is_constant(node: Node) -> bool:
    return node["type"] == "literal" and isinstance(node["value"], bytes | str)
