"""Whether the AWS account has Lambdas to spare. A new one may run only ten at once."""

from functools import cached_property

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.infra import aws

_AMPLE = 100


class Capacity:
    @cached_property
    def scarce(self) -> bool:
        """Asked once a process, and only by a request that is already waiting."""
        try:
            limit = aws.lambda_().get_account_settings()["AccountLimit"]
        except (BotoCoreError, ClientError):
            return True
        return limit["UnreservedConcurrentExecutions"] < _AMPLE
