"""The operator's side of the dead-letter queue."""

import json

from distill_pipeline.operator.dead_letters import holding
from pipeline_core.infra import aws


def test_a_letter_with_a_later_releases_field_is_listed(world):
    queue = aws.sqs().create_queue(QueueName="letters")["QueueUrl"]
    letter = {"task_id": "t", "status": "failed", "host": "h", "error": "HTTP 500", "failed_at": ""}
    aws.sqs().send_message(QueueUrl=queue, MessageBody=json.dumps(letter | {"format": 1, "new": 1}))
    with holding(queue) as letters:
        assert letters["t"].error == "HTTP 500"
