"""`make docs`: write the reference pages from the template, the models and the command.

A field's row says what its `description` does, or else the comment beside or above it.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic import BaseModel

from distill_pipeline.cli.app import app
from distill_pipeline.sandbox.stack import read_template
from pipeline_core import protocol
from pipeline_core.language.entries import Agent
from pipeline_core.protocol import limits
from pipeline_core.protocol.answers import Shape
from pipeline_core.protocol.forms import Form

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- Written by `make docs`. To change it, change the code and run that again. -->"
AMOUNTS = "Amounts are base units of USDC, so 30000 is 0.03."
BOUNDS = {"maxLength": " characters", "maxItems": "", "maxProperties": " fields", "maximum": ""}

Model = type[BaseModel]
Schema = dict[str, Any]


def pages() -> dict[Path, str]:
    for module in pkgutil.walk_packages(protocol.__path__, f"{protocol.__name__}."):
        importlib.import_module(module.name)  # so that every form and shape has been defined
    written = {
        "requests": [
            "# Request fields",
            "These are the objects that you send to [the API](../api.md), or "
            f"[publish](../publishing.md). {AMOUNTS}",
            *models(descendants(Form), defaults=True),
        ],
        "answers": [
            "# Answer fields",
            "These are the objects that [the API](../api.md) and [the client](client.md) return. "
            f"A task's status is a [TaskStatus](#taskstatus). {AMOUNTS}",
            *models(descendants(Shape), defaults=False),
        ],
        "entries": [
            "# Registry entry fields",
            "A registry file is a JSON object with an entry for each agent's id. "
            f"[Adding an agent](../agents.md) has examples. {AMOUNTS}",
            *models([Agent], defaults=True),
        ],
        "limits": [
            "# Limits",
            "Past a limit, a request gets a 400 or a 413, or a step fails, with a message that "
            "names the limit. An MB is 1,048,576 bytes. The caps on cost and on a list's steps are "
            "[stack parameters](parameters.md), and [templates](../templates.md#errors-and-limits) "
            "have some of their own.",
            table(["Name", "Limit", "Applies to"], limit_rows()),
        ],
        "parameters": [
            "# Stack parameters",
            f"You set these when you [deploy](../deployment.md). {AMOUNTS} "
            "The word `none` leaves an optional parameter out.",
            *stack(read_template()),
        ],
        "commands": [
            "# Commands",
            "[Calling from a terminal](../cli.md) and [Operations](../operations.md) show these "
            "in use. `--help` prints the same text.",
            *commands(typer.main.get_command(app), "pipeline"),
        ],
    }
    return {
        FOLDER / f"{name}.md": "\n\n".join(filter(None, [NOTICE, *parts])) + "\n"
        for name, parts in written.items()
    }


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    lines = [[cell.replace("|", r"\|") for cell in row] for row in zip(*columns, strict=True)]
    drawn = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([drawn[0], "|---" * len(columns) + "|", *drawn[1:]]) if drawn else ""


def code(value: object) -> str:
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def comments(owner: Any) -> dict[str, str]:
    """For each name that a module or a class assigns, its comment as a sentence."""
    source = inspect.getsource(owner)
    lines, tree = source.splitlines(), ast.parse(source)
    scope: Any = tree if inspect.ismodule(owner) else tree.body[0]
    found = {}
    for node in scope.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            before = "\n".join(lines[: node.lineno - 1])
            above = re.sub(r"\n *#", "", re.findall(r"(?:\n *# .*)*\Z", before)[0])
            beside = lines[(node.end_lineno or 0) - 1].partition("  # ")[2]
            text = " ".join((beside or above).split()).rstrip(".")
            name = re.findall(r"\w+", lines[node.lineno - 1])[0]
            found[name] = text and f"{text[0].upper()}{text[1:]}."
    return found


def limit_rows() -> Iterator[list[str]]:
    for name, comment in comments(limits).items():
        if name != "MB":
            value = getattr(limits, name)
            figure = f"{value:,}" if value % limits.MB else f"{value // limits.MB} MB"
            yield [code(name), figure, comment]


def descendants(base: Model) -> list[Model]:
    """The protocol's public ones, in an order that does not depend on what was imported first."""
    found = {one for child in base.__subclasses__() for one in [child, *descendants(child)]}
    ours = [one for one in found if one.__module__.startswith(protocol.__name__)]
    return sorted((one for one in ours if one.__name__[0] != "_"), key=lambda one: one.__name__)


def held_by(annotation: Any) -> list[Model]:
    """The models inside a type, each followed by those that its own fields hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        inner = [field.annotation for field in annotation.model_fields.values()]
        return [annotation, *(one for each in inner for one in held_by(each))]
    return [one for each in get_args(annotation) for one in held_by(each)]


def models(given: list[Model], *, defaults: bool) -> Iterator[str]:
    """The largest object first, with its parts after it."""
    families = sorted(map(held_by, given), key=len, reverse=True)
    shown = dict.fromkeys(one for family in families for one in family if one.model_fields)
    for model in shown:
        yield f"## {model.__name__}"
        yield inspect.cleandoc(model.__doc__ or "")
        if (base := model.__bases__[0]) in shown:
            yield f"It has the fields of {link(base.__name__)}, and these."
        yield table(["Field", "Type", "Default", "Meaning"], field_rows(model, defaults))


def field_rows(model: Model, defaults: bool) -> Iterator[list[str]]:
    properties = model.model_json_schema()["properties"]
    for name, comment in comments(model).items():
        field = model.model_fields.get(name)
        if field and not field.exclude:
            schema = properties[key := field.alias or name]
            plain = isinstance(field.default, str | int | float) and field.default != ""
            default = "required" if field.is_required() else code(field.default) if plain else ""
            meaning = field.description or comment
            yield [code(key), kind(schema) + bound(schema), default if defaults else "", meaning]


def kind(schema: Schema) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return "any" if name == "JsonValue" else link(name)
    if "anyOf" in schema:
        return " or ".join(kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(map(code, schema.get("enum") or [schema["const"]]))
    name = str(schema.get("format") or schema.get("type", "any"))
    inner = schema.get("items") or schema.get("additionalProperties")
    inner = next(iter(schema.get("patternProperties", {}).values()), inner)
    return f"{name} of {kind(inner)}" if isinstance(inner, dict) and kind(inner) != "any" else name


def bound(schema: Schema) -> str:
    own = schema.get("anyOf", [schema])[0]
    return "".join(f", up to {own[key]:,}{unit}" for key, unit in BOUNDS.items() if key in own)


def stack(template: Schema) -> Iterator[str]:
    def allowed(parameter: Schema) -> str:
        if "MaxValue" in parameter:
            return f"{parameter['MinValue']:,} to {parameter['MaxValue']:,}"
        if "MaxLength" in parameter:
            return f"up to {parameter['MaxLength']} characters"
        return ", ".join(map(code, parameter.get("AllowedValues", [])))

    def row(name: str, parameter: Schema) -> list[str]:
        default = code(parameter["Default"]) if "Default" in parameter else "required"
        return [code(name), default, allowed(parameter), parameter["Description"]]

    rows = (row(*one) for one in template["Parameters"].items())
    yield table(["Parameter", "Default", "Allowed", "Meaning"], rows)
    yield "## Outputs"
    outputs = template["Outputs"].items()
    yield table(["Output", "Meaning"], ([code(name), o["Description"]] for name, o in outputs))


def commands(command: Any, path: str) -> Iterator[str]:
    children = getattr(command, "commands", {})
    if command.params or not children:
        yield f"## {path}"
        yield " ".join(filter(None, [command.help, command.epilog]))
        context = typer.Context(command)
        rows = (option_row(one, context) for one in command.params if not one.hidden)
        yield table(["Argument or option", "Default", "Variable", "Meaning"], rows)
    for name in sorted(children):
        if not children[name].hidden:
            yield from commands(children[name], f"{path} {name}")


def option_row(option: Any, context: typer.Context) -> list[str]:
    written = " ".join(option.get_help_record(context)[0].split())
    default = "required" if option.required else code(option.default) if option.default else ""
    return [code(written), default, code(option.envvar) if option.envvar else "", option.help or ""]


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
