"""What a release stored must open in every later one. Never regenerate format-1.json."""

import json
from pathlib import Path

import pytest

from pipeline_core.domain.account import derive_nonce
from pipeline_core.infra import aws
from pipeline_core.protocol.networks import BASE
from pipeline_core.protocol.request import parse_request, parse_steps
from pipeline_core.services.read_status import StatusReader
from pipeline_core.store.blobs import Blobs
from pipeline_core.store.claims import Claims, Ticket

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())
TASK_ID = STORED["status"]["task_id"]


@pytest.fixture
def record(records):
    for table, stored_items in STORED["tables"].items():
        for item in stored_items:
            aws.dynamodb().put_item(TableName=table, Item=item)
    return records.require(TASK_ID)


def test_a_stored_task_gives_the_status_that_it_gave(record):
    blobs = Blobs("unused")
    assert json.loads(StatusReader(blobs).render(record)).items() >= STORED["status"].items()
    assert [step.agent for step in parse_steps(blobs.get(record.live.wiring))] == STORED["request"][
        "pipeline"
    ]


def test_its_claims_still_recognise_a_retry(records, record):
    charge, request = record.account.charge, parse_request(json.dumps(STORED["request"]).encode())
    ticket = Ticket(BASE, charge.payer, charge.nonce, "k", "", request.fingerprint())
    standing = Claims(records).look_up(ticket, record.account.created_at)

    assert standing.on_authorization.same_request
    assert standing.on_key.record.task_id == TASK_ID


def test_its_nonces_are_derived_as_they_were(record):
    """Or a task in flight during an upgrade could pay twice."""
    assert record.account.steps[0].payment.nonce == derive_nonce(TASK_ID, 0)
    assert record.account.refund.nonce == derive_nonce(TASK_ID, "refund")
