"""GET /entrypoints/pipeline/workflows"""

from pipeline_core.api.discovery.bazaar import resource_of
from pipeline_core.protocol import answers
from pipeline_core.sales.quote import Quoter


def list_workflows(quoter: Quoter) -> list[answers.ListedWorkflow]:
    """Their `inputs` and `example` are JSON text."""
    return [
        answers.ListedWorkflow.model_construct(
            name=publication.name,
            version=publication.version,
            description=publication.description,
            url=resource_of(publication, quoter.settings).url,
            price=quoter.standing_price(publication),
            markup=publication.markup,
            author=publication.author,
            public=publication.public,
            inputs=publication.inputs,  # type: ignore[arg-type]
            example=publication.example,  # type: ignore[arg-type]
        )
        for publication in quoter.publications.all()
    ]
