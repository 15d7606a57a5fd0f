"""`pipeline workflows`: list and show for anyone; publish and remove for the operator."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from distill_pipeline.cli import exits
from distill_pipeline.cli.app import CommandFailed, app, needs_extra
from distill_pipeline.cli.inputs.arguments import read_document
from distill_pipeline.cli.operator.stack import Region, Stack, opened
from distill_pipeline.cli.outputs.reports import AsJson, print_json, print_rows, print_table
from pipeline_core.protocol import rawjson
from pipeline_core.protocol.errors import Rejection, did_you_mean, quoted
from pipeline_core.protocol.networks import usdc

if TYPE_CHECKING:
    from distill_pipeline.models import Workflows

workflows_app = typer.Typer(help="Publish workflows, and see those on sale.", no_args_is_help=True)
app.add_typer(workflows_app, name="workflows")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that it is sold under.")]
Url = Annotated[
    str | None,
    typer.Option("--url", envvar="PIPELINE_URL", metavar="URL", help="The deployment."),
]


@workflows_app.command()
def publish(
    name: Name,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="In YAML or JSON, or - for standard input.")
    ],
    stack: Stack = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Sell a workflow at an endpoint of its own. Publishing again makes a new version."""
    with needs_extra("operator"):
        from distill_pipeline.operator import workflows
        from pipeline_core.protocol.publication import parse_publication
    with exits.explained():
        document = read_document(file)
    try:
        publication = parse_publication(name.strip().lower(), 0, document)
        with opened(stack, region) as deployment:
            release = workflows.publish(publication, deployment.selling)
    except Rejection as refusal:
        raise CommandFailed(str(refusal), exits.REFUSED) from None
    if as_json:
        print_json(vars(release))
        return
    price = _price(release.price)
    if release.price is None and release.example_price is not None:
        price += f", and is {usdc(release.example_price)} USDC for the example"
    print_rows(
        [
            ("Published", f"{release.name}, version {release.version}"),
            ("URL", release.url),
            ("Price", price),
            *_markup(release.markup, release.author),
            *(("Warning", warning) for warning in release.warnings),
        ]
    )


@workflows_app.command()
def remove(name: Name, stack: Stack = None, region: Region = None, as_json: AsJson = False) -> None:
    """Stop selling a workflow. Tasks already sold run on, and their author is paid."""
    name = name.strip().lower()
    with opened(stack, region) as deployment:
        publications = deployment.parts.publications
        if not publications.find(name):
            raise _unknown(name, publications.names())
        publications.remove(name)
    if as_json:
        print_json({"removed": name})
    else:
        print(f"Removed {name}.")


@workflows_app.command("list")
def list_workflows(
    context: typer.Context,
    url: Url = None,
    stack: Stack = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """List the published workflows, from a deployment's URL or from its stack. Free."""
    listing = _listing(context, url, stack, region)
    rows = [
        {
            "NAME": one.name,
            "VERSION": str(one.version),
            "PRICE": "varies" if one.price is None else usdc(one.price),
            "DESCRIPTION": one.description,
        }
        for one in listing.workflows
    ]
    if as_json:
        print_json(listing.raw)
    elif rows:
        print_table(rows)
    else:
        print("No workflow is published.")


@workflows_app.command()
def show(
    context: typer.Context,
    name: Name,
    url: Url = None,
    stack: Stack = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Show a published workflow's URL, price, inputs and example. Free."""
    listing, name = _listing(context, url, stack, region), name.strip().lower()
    if name not in (names := [one.name for one in listing.workflows]):
        raise _unknown(name, names)
    one = listing.workflows[names.index(name)]
    raw = [*rawjson.children(listing.raw.fields["workflows"])][names.index(name)]
    if as_json:
        print_json(raw)
        return
    print_rows(
        [
            ("Workflow", f"{one.name}, version {one.version}"),
            ("About", one.description),
            ("URL", one.url),
            ("Price", _price(one.price)),
            *_markup(one.markup, one.author),
            ("Steps", "public" if one.public else "private: you see only the result"),
            ("Inputs", json.dumps(one.inputs, ensure_ascii=False)),
            *([] if one.example is None else [("Example", raw.fields["example"].decode())]),
        ]
    )


def _listing(
    context: typer.Context, url: str | None, stack: str | None, region: str | None
) -> "Workflows":
    """The URL needs no credentials, so it wins unless the stack alone was typed."""
    from distill_pipeline.client import Client
    from distill_pipeline.models import Workflows

    sources = {name: context.get_parameter_source(name) for name in ("url", "stack")}
    typed = [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
    if url and typed != ["stack"]:
        with exits.explained(), Client(url) as client:
            return client.workflows()
    if not stack:
        raise CommandFailed("Name the deployment with --url, or its --stack.", exits.REFUSED)
    with opened(stack, region) as deployment:
        from pipeline_core.api.discovery import workflows

        listed = workflows.list_workflows(deployment.selling.quoter)
    return Workflows.parse(rawjson.dump({"workflows": [one.wire() for one in listed]}))


def _unknown(name: str, names: list[str]) -> CommandFailed:
    hint = did_you_mean(name, names) or " Try `pipeline workflows list`."
    return CommandFailed(f"No published workflow is named {quoted(name)}.{hint}", exits.REFUSED)


def _price(price: int | None) -> str:
    if price is None:
        return "depends on the payload"
    return f"{usdc(price)} USDC, of which what isn't used is refunded"


def _markup(markup: int, author: str | None) -> list[tuple[str, str]]:
    share = f"{usdc(markup)} USDC of the price goes to {author} if the task completes"
    return [("Markup", share)] if markup else []
