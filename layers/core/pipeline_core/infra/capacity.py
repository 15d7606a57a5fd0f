"""Whether the AWS account has Lambdas to spare. A new one may run only ten at once."""

from botocore.exceptions import BotoCoreError, ClientError

from pipeline_core.infra import aws

_AMPLE = 100


class Capacity:
    _limit: int | None = None

    @property
    def scarce(self) -> bool:
        """Asked only by a request that is already waiting. A process keeps the first answer."""
        if self._limit is None:
            try:
                limits = aws.lambda_().get_account_settings()["AccountLimit"]
            except (BotoCoreError, ClientError):
                return True
            self._limit = limits["UnreservedConcurrentExecutions"]
        return self._limit < _AMPLE
