"""The webhooks that ran out of attempts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

from pipeline_core.infra import aws

_HOLD_SECONDS = 900


@dataclass
class Letter:
    task_id: str
    status: str
    host: str
    error: str
    failed_at: str
    receipts: list[str] = field(default_factory=list)  # a task can be lettered more than once


@contextmanager
def holding(queue_url: str) -> Iterator[dict[str, Letter]]:
    """Every letter, by task id. SQS can't be browsed, so they are taken out and then put back."""
    letters: dict[str, Letter] = {}
    try:
        while messages := (
            aws.sqs()
            .receive_message(
                QueueUrl=queue_url,
                MaxNumberOfMessages=10,
                VisibilityTimeout=_HOLD_SECONDS,
                WaitTimeSeconds=1,  # a short poll asks only some of the queue's servers
            )
            .get("Messages")
        ):
            for message in messages:
                body = json.loads(message["Body"])
                known = {f.name: body[f.name] for f in fields(Letter) if f.name in body}
                letter = letters.setdefault(body["task_id"], Letter(**known))
                letter.receipts.append(message["ReceiptHandle"])
        yield letters
    finally:
        for receipt in [receipt for letter in letters.values() for receipt in letter.receipts]:
            aws.sqs().change_message_visibility(
                QueueUrl=queue_url, ReceiptHandle=receipt, VisibilityTimeout=0
            )


def discard(queue_url: str, letter: Letter) -> None:
    while letter.receipts:
        aws.sqs().delete_message(QueueUrl=queue_url, ReceiptHandle=letter.receipts.pop())
