"""Publishing a workflow, once the stack's own quoter has shown that it can be sold."""

from contextlib import suppress
from dataclasses import dataclass

from distill_pipeline.operator.inputs import check_inputs
from pipeline_core.api.discovery.bazaar import resource_of
from pipeline_core.bootstrap import Parts
from pipeline_core.language.compiler import Counts, compile_script
from pipeline_core.language.registry import deployed_ids
from pipeline_core.language.routing.scope import Scope
from pipeline_core.language.steps import CompiledStep
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import Rejection, StepFailure
from pipeline_core.protocol.forms import invalid
from pipeline_core.protocol.networks import same_address
from pipeline_core.protocol.publication import Publication
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.protocol.workflow import Workflow
from pipeline_core.sales import pricing
from pipeline_core.sales.quote import Quote, Quoter


@dataclass(frozen=True)
class Release:
    name: str
    version: int
    url: str
    price: int | None  # None if it depends on the payload
    example_price: int | None
    markup: int
    author: str | None
    warnings: list[str]


def publish(publication: Publication, parts: Parts) -> Release:
    """`parts` are those that the stack sells with. Raises `Rejection`, with nothing stored."""
    _check_name(publication.name, parts)
    _check_author(publication.author, parts)
    check_inputs(publication.inputs)
    passed_over = _check_steps(publication.workflow, parts.quoter)
    quote = _quote_example(publication, parts.quoter)
    price = parts.quoter.standing_price(publication)
    return Release(
        publication.name,
        parts.publications.publish(publication),
        resource_of(publication, parts.settings).url,
        price,
        quote.price.amount if quote else None,
        publication.markup,
        publication.author,
        list(dict.fromkeys(passed_over + _warnings(quote))),
    )


def _check_name(name: str, parts: Parts) -> None:
    if name in deployed_ids(parts.registry) or parts.quoter.find_agents.published.find({name}):
        raise invalid(f'"{name}" is an agent\'s id, so give the workflow another name.')
    if len(others := set(parts.publications.names()) - {name}) >= limits.PUBLICATIONS:
        figures = f"{len(others)} workflows are published, and the limit is {limits.PUBLICATIONS}"
        raise invalid(f"{figures}, so remove one first.")


def _check_author(author: str | None, parts: Parts) -> None:
    if author is None:
        return
    if any(same_address(author, ours) for ours in (parts.wallet_address, parts.settings.pay_to)):
        raise invalid("author is the stack's own wallet, so name another address or leave it out.")
    if not int(author, 16):
        raise invalid("author is the zero address, which can't be paid.")


def _check_steps(workflow: Workflow, quoter: Quoter) -> list[str]:
    """What must hold whatever the payload is. Returns its warnings."""
    request = InvokeRequest(workflow=workflow)
    start = Scope(request.payload, "", quoter.settings.agent_id)
    script = compile_script(workflow, quoter.find_agents(request), start, _one_each(workflow))
    quoter.vet_sellers(script, by_operator=True)
    pricing.metered(script.steps, quoter.settings)
    return script.warnings


def _one_each(workflow: Workflow) -> Counts:
    """The smallest sale has one item in each array that the payload gives."""
    names, counts = [step.name for step in workflow.steps], dict[bytes, int]()
    for step in workflow.steps:
        with suppress(StepFailure):  # compiling the whole reports it, with its place
            for_each = CompiledStep.compile(step, names).for_each
            if for_each and for_each.roots <= {"payload"}:
                counts[for_each.source] = 1
    return counts


def _quote_example(publication: Publication, quoter: Quoter) -> Quote | None:
    if publication.example is None:
        return None
    try:
        request = InvokeRequest().model_copy(update={"payload": publication.example})
        # As if it were public, since its publisher is to be told what is wrong with it.
        return quoter.quote_edition(request, publication.model_copy(update={"public": True}))
    except Rejection as refusal:
        raise invalid(f"The example would be refused: {refusal}") from None


def _warnings(quote: Quote | None) -> list[str]:
    untried = "It has no example, so what its steps are sent was not checked."
    return quote.warnings if quote else [untried]
