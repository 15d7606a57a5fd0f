"""One expression, from text to the jmespath library's tree.

The library's `parse` is passed over: it shares its trees through a cache, reads literals as floats
and recurses without limit.
"""

from collections.abc import Collection
from typing import Any

from jmespath.exceptions import ParseError
from jmespath.lexer import Lexer
from jmespath.parser import Parser

from pipeline_core.planning.templates import corrections, values
from pipeline_core.planning.templates.failures import BadTemplate
from pipeline_core.planning.templates.functions import FUNCTIONS
from pipeline_core.protocol import rawjson

Node = dict[str, Any]
Token = dict[str, Any]

DEPTH = 64

_CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_VALUES = {"unquoted_identifier", "quoted_identifier", "literal", "current"}
_VALUE_ENDS = {*_VALUES, "rparen", "rbracket", "rbrace", "flatten"}
_AFTER_A_NAME = {"colon", "lparen", "dot", "lbracket", "filter", "flatten"}
_BEFORE_TEXT = {"eq", "ne", "lt", "lte", "gt", "gte", "or"}


def parse(text: str, roots: Collection[str]) -> Node:
    if not text:
        raise BadTemplate("is empty", 0, "Name a value, or write {{ '{{' }} for a literal {{.")
    try:
        tokens = list(_Lexer().tokenize(text))
        for neighbours in zip([{"type": "start"}, *tokens], tokens, tokens[1:], strict=False):
            _check(*neighbours, roots)
        return _Parser().tree(tokens)
    except ParseError as error:
        correction = corrections.for_syntax(text, error.lex_position, roots)
        raise BadTemplate("has bad syntax", error.lex_position, correction) from None


def too_deep(offset: int) -> BadTemplate:
    return BadTemplate(f"nests deeper than the limit of {DEPTH} levels", offset, "Simplify it.")


def _check(before: Token, token: Token, after: Token, roots: Collection[str]) -> None:
    """Refuse what the library would accept, with a meaning that nobody intends."""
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
        correction = f"Put the value in backticks: `{constant}`."
        raise BadTemplate(f"reads {name} as a field's name", start, correction)
    last_argument = (before["type"], after["type"]) == ("comma", "rparen")
    if kind == "quoted_identifier" and (before["type"] in _BEFORE_TEXT or last_argument):
        field = f'For the field, write @."{corrections.shown(name)}".'
        correction = f"{corrections.for_double_quotes(name)} {field}"
        raise BadTemplate("has double quotes", start, correction)


class _Lexer(Lexer):  # type: ignore[misc]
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


class _Parser(Parser):  # type: ignore[misc]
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

    def _token_nud_quoted_identifier(self, token: Token) -> Node:
        return {**super()._token_nud_quoted_identifier(token), "quoted": True}
