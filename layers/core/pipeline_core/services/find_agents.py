"""The agents that one request can use: the deployed ones, and the published ones that it names."""

from pipeline_core.infra.part import part
from pipeline_core.planning.registry import Registry, deployed_ids, offered
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import bad_request
from pipeline_core.protocol.request import InvokeRequest
from pipeline_core.store.published import Published


@part
class FindAgents:
    deployed: Registry
    published: Published
    network_id: str

    def __call__(self, request: InvokeRequest) -> Registry:
        others = _ids_in(request) - deployed_ids(self.deployed)
        if len(others) > limits.CALLS:  # or a free request could make us read thousands of items
            message = f"workflow names {len(others)} agents, and the limit is {limits.CALLS} calls."
            raise bad_request("too_many_calls", message)
        if not others:
            return self.deployed
        return offered(self.published.find(others), self.network_id, beside=self.deployed)


def _ids_in(request: InvokeRequest) -> set[str]:
    if request.workflow is None:
        return {step.agent for step in request.pipeline}
    choices = (choice for step in request.workflow.steps for choice in step.agent)
    return {choice for choice in choices if isinstance(choice, str)}
