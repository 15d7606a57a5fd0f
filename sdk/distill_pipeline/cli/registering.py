"""`pipeline agents add` and `pipeline agents check`: keeping a registry file up to date."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from distill_pipeline.cli.app import CommandFailed, agents_app, plain

if TYPE_CHECKING:
    from distill_pipeline.probing import Finding

NetworkOption = Annotated[
    Literal["eip155:8453", "eip155:84532"], typer.Option(help="Base, or Base Sepolia.")
]
_SAMPLE = """--sample '{"NAME": "VALUE"}'"""
_PINS = ("url", "network", "pay_to", "max_price")


@agents_app.command()
def add(
    name: Annotated[str, typer.Argument(help="The id that callers will use.")],
    url: Annotated[str, typer.Argument(help="The service's paid route.")],
    file: Annotated[Path, typer.Option(help="The registry file. It is created if need be.")],
    protocol: Annotated[
        Literal["json", "query", "distill"] | None,
        typer.Option(help="A JSON POST, a GET, or a Distill envelope. Detected if left out."),
    ] = None,
    sample: Annotated[
        str,
        typer.Option(help="A JSON object of fields, for a service that refuses an empty request."),
    ] = "{}",
    network: NetworkOption = "eip155:8453",
) -> None:
    """Write a service's registry entry from its 402, without paying it."""
    from distill_pipeline.probing import FieldsRefused, ProbeFailed, describe_service
    from pipeline_core.planning import registry
    from pipeline_core.protocol import rawjson
    from pipeline_core.protocol.networks import NETWORKS, usdc

    name = name.strip().lower()
    try:
        fields = rawjson.parse(sample.encode(errors="surrogateescape"))
        if fields.kind != "object":
            raise CommandFailed(f"--sample must be a JSON object, as in {_SAMPLE}.", 2)
        entries = registry.read_file(file) if file.exists() else {}
        known = registry.build_registry(entries).get(name)
        registry.build_registry({name: {"url": url, "max_price": 0}})  # before anything is dialled
        speaks = protocol or (known.protocol if known else None)
        found = describe_service(url, NETWORKS[network], speaks, fields)
        if known:  # refresh the pins, and keep what was written by hand
            found = {key: found[key] for key in (*_PINS, "protocol") if key in found}
        entries[name] = (entries.get(name) or {}) | found
        agent = registry.build_registry(entries)[name]
        file.write_text(json.dumps(entries, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    except FieldsRefused as failure:
        hint = f"If it wants valid fields first, pass {_SAMPLE}."
        if fields.fields:
            hint = "Check the fields in --sample."
        raise CommandFailed(f"{name} {failure}. {hint}") from None
    except ProbeFailed as failure:
        raise CommandFailed(f"{name} {failure}.") from None
    except rawjson.InvalidJson as error:
        raise CommandFailed(f"--sample {error}.", 2) from None
    except (registry.RegistryError, OSError) as error:
        raise CommandFailed(str(error)) from None
    price = f"{usdc(agent.max_price)} USDC to {agent.pay_to}" if agent.max_price else "free"
    inputs = ", ".join(agent.inputs) or "none declared"
    print(plain(f"Wrote {name} to {file}: {agent.protocol}, {price}. Inputs: {inputs}."))


@agents_app.command()
def check(
    file: Annotated[
        Path | None, typer.Option(help="Check this file's agents instead of the built-in ones.")
    ] = None,
    network: NetworkOption = "eip155:8453",
) -> None:
    """Report each agent that is down or whose terms have changed. Nothing is paid."""
    from distill_pipeline.probing import check_agents
    from pipeline_core.planning import registry
    from pipeline_core.protocol.networks import NETWORKS

    try:
        entries: dict[str, Any] = registry.read_file(file) if file else {}
        by_default = registry.with_forge_mode(entries, "builtin")
        agents = registry.offered(registry.build_registry(by_default), network)
    except registry.RegistryError as error:
        raise CommandFailed(str(error)) from None
    chosen = {name: agent for name, agent in agents.items() if not file or name in entries}
    if not chosen:
        print(f"No agent is enabled on {NETWORKS[network].name} in {file or 'the built-in list'}.")
    report(check_agents(chosen, NETWORKS[network]))


def report(findings: Iterable["Finding"]) -> None:
    problems = 0
    for finding in findings:
        print(plain(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.subject}: {finding.detail}"))
        if finding.mend:
            problems += 1
            print(f"      {finding.mend}")
    if problems:
        raise CommandFailed(f"{problems} of the checks failed.")
