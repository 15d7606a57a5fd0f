"""Opening a stack for an operator's command, and explaining whatever stands in the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from distill_pipeline.cli.app import CommandFailed, needs_extra
from distill_pipeline.cli.exits import REFUSED

if TYPE_CHECKING:
    from distill_pipeline.operator.deployment import Deployment

PANEL = "Operating a stack"
STACK_HELP = "The stack's name."
REGION_HELP = "The stack's region. By default, that of AWS_DEFAULT_REGION or the AWS profile."

Stack = Annotated[str | None, typer.Option(envvar="PIPELINE_STACK", help=STACK_HELP)]
# The AWS CLI reads AWS_REGION, and boto3 does not.
Region = Annotated[str | None, typer.Option(envvar="AWS_REGION", help=REGION_HELP)]
Yes = Annotated[bool, typer.Option("--yes", help="Don't ask for confirmation.")]


@contextmanager
def opened(stack: str | None, region: str | None) -> Iterator["Deployment"]:
    with needs_extra("operator"):
        import boto3
        from aws_lambda_powertools.utilities.parameters.exceptions import GetParameterError
        from botocore import exceptions as aws

        from distill_pipeline.operator.deployment import Deployment, Unreadable
        from pipeline_core.infra.items import Conflict, Throttled
        from pipeline_core.money.chain.chain import ChainDown
        from pipeline_core.protocol.errors import one_line
    if not stack:
        raise CommandFailed("Name the stack with --stack or PIPELINE_STACK.", REFUSED)
    trouble = f"Could not work with the stack {stack}"
    try:
        session = boto3.Session(region_name=(region or "").strip().lower() or None)
        if not session.region_name:
            raise CommandFailed("Name the stack's region with --region or AWS_REGION.", REFUSED)
        trouble += f" in {session.region_name}"
        boto3.DEFAULT_SESSION = session  # the core makes its clients from it too
        yield Deployment(stack)
    except aws.NoCredentialsError:
        raise CommandFailed("No AWS credentials: run `aws login`, or set AWS_PROFILE.") from None
    except aws.MissingDependencyException:
        raise CommandFailed(
            "These AWS credentials need awscrt. In the project's folder, run: "
            "pip install '.[operator]'"
        ) from None
    except (aws.BotoCoreError, aws.ClientError, Unreadable) as error:
        raise CommandFailed(f"{trouble}: {one_line(str(error), 600)}") from None
    except GetParameterError as error:
        cause = one_line(str(error), 600)
        raise CommandFailed(f"{trouble}: one of its secrets can't be read. {cause}") from None
    except (Conflict, Throttled):
        raise CommandFailed(f"{trouble}: its tables are busy, so try again.") from None
    except ChainDown as down:
        raise CommandFailed(f"The RPC node is down ({down}). Run `pipeline doctor`.") from None
