"""On ordinary expressions and data, a template that gives a value agrees with the library."""

import json
import random

import jmespath
import pytest

from pipeline_core.language.templates import Evaluator, Template, TemplateFailure
from pipeline_core.protocol import rawjson

# No numeric or blank strings, which templates don't order as text, and no 0 or 1, which Python
# takes for false and true. Every fraction is exact in binary.
SCALARS = [None, True, False, -3, 2, 2.5, 40, "a", "ab", "é"]
STEPS = [".a", ".b", ".c", "[0]", "[-1]", "[1:]", "[::-1]", "[*]", "[]", ".*", "[*].a", "[].b"]
FORMS = [
    *(f"(E {operator} E)" for operator in ["|", "||", "&&", "==", "!=", "<", "<=", ">", ">="]),
    *(
        "P[?E]",
        "(!(E))",
        "[E, E]",
        "{a: E, b: E}",
        "P.[P, P]",
        "not_null(E, E)",
        "merge(E, {a: E})",
    ),
    *(f"{name}(E)" for name in ["length", "keys", "values", "reverse", "type"]),
    *(f"{name}(E)" for name in ["sort", "max", "min", "sum", "abs", "ceil", "floor", "to_number"]),
    *(f"{name}(E, 'a')" for name in ["contains", "starts_with", "ends_with"]),
    *(f"{name}(rows, &P)" for name in ["sort_by", "max_by", "min_by"]),
    *("join('-', E)", "map(&E, E)", "avg([E, E])"),
]


def data(dice, depth):
    shape = dice.choice(["scalar", "array", "object"]) if depth else "scalar"
    if shape == "array":
        return [data(dice, depth - 1) for _ in range(dice.randrange(4))]
    if shape == "object":
        return {key: data(dice, depth - 1) for key in dice.sample("abc", dice.randrange(4))}
    return dice.choice(SCALARS)


def path(dice):
    start = dice.choice(["@", "a", "b", "rows", "rows[*].a", "rows[*].b", "rows[0].a"])
    return start + "".join(dice.choices(STEPS, k=dice.choice([0, 0, 1, 2])))


def expression(dice, depth):
    if not depth or dice.random() < 0.3:
        return path(dice) if dice.random() < 0.8 else f"`{json.dumps(data(dice, 1))}`"
    parts = {"E": lambda: expression(dice, depth - 1), "P": lambda: path(dice)}
    return "".join(parts[c]() if c in parts else c for c in dice.choice(FORMS))


def ours(text, payload):
    template = Template.compile(rawjson.dump(f"{{{{ {text} }}}}"), ["payload"])
    try:
        filled = Evaluator().fill(template, {"payload": rawjson.dump(payload)}, refuse_null=False)
    except TemplateFailure:
        return "fails"
    return typed(filled)


def stock(text, payload):
    try:
        return typed(json.dumps(jmespath.search(text, {"payload": payload})))
    except (jmespath.exceptions.JMESPathTypeError, TypeError):
        return "fails"


def typed(text):
    """So that 2 equals 2.0, and 1 does not equal true."""

    def number(spelling):
        return ("number", float(spelling))

    return [json.loads(text, parse_int=number, parse_float=number)]


@pytest.mark.parametrize("seed", range(2))
def test_template_agrees_with_the_library(seed):
    dice, answers = random.Random(seed), 0
    for _ in range(800):
        rows = [{"a": dice.choice([-3, 2, 2.5]), "b": dice.choice("aéb")} for _ in range(3)]
        payload = {"a": data(dice, 3), "b": data(dice, 1), "rows": rows}
        text = f"payload | {expression(dice, 3)}"
        expected, got = stock(text, payload), ours(text, payload)
        if "fails" not in (expected, got):
            assert got == expected, (text, payload)
            answers += expected != [None]
    assert answers > 150
