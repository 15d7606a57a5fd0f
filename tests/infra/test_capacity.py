from botocore.stub import Stubber

from pipeline_core.infra import aws
from pipeline_core.infra.capacity import Capacity


def test_a_throttled_lookup_is_made_again_and_an_answer_is_kept(world):
    capacity, ample = Capacity(), {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}}
    with Stubber(aws.lambda_()) as lambda_:
        lambda_.add_client_error("get_account_settings", "TooManyRequestsException")
        lambda_.add_response("get_account_settings", ample)
        assert [capacity.scarce for _ in range(3)] == [True, False, False]
