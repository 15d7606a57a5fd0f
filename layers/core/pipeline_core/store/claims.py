"""Claims tie a payment to the one task that it buys.

A payment has a claim on its authorization and, if the caller sent an idempotency key, on that too.
"""

import hashlib
from dataclasses import dataclass

from pipeline_core.domain.task import Record
from pipeline_core.protocol.networks import Network
from pipeline_core.store import items
from pipeline_core.store.tasks import Records

KEY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Ticket:
    """All that identifies one paid request."""

    network: Network
    payer: str
    nonce: str
    key: str | None
    payment_hash: str
    request_hash: str

    @property
    def authorization_id(self) -> str:
        return f"claim#{self.network.id}#{self.network.usdc}#{self.payer}#{self.nonce}".lower()

    @property
    def key_id(self) -> str | None:
        if self.key is None:
            return None
        return f"key#{self.payer.lower()}#{hashlib.sha256(self.key.encode()).hexdigest()}"


@dataclass(frozen=True)
class Claim:
    record: Record
    same_payment: bool
    same_request: bool


@dataclass(frozen=True)
class Standing:
    """The claims that a ticket runs into."""

    on_authorization: Claim | None
    on_key: Claim | None
    lapsed: list[str]  # the tasks whose claims no longer hold, and may be taken over


@dataclass(frozen=True)
class Claims:
    records: Records

    def look_up(self, ticket: Ticket, now: float) -> Standing:
        ids = [ticket.authorization_id, *filter(None, [ticket.key_id])]
        found = items.get({self.records.ledger_table: ids})
        held, lapsed = {}, []
        for claim_id, item in found.items():
            record = self.records.load(item["task_id"])
            if record is None and now < item["claimed_at"] + KEY_SECONDS:
                raise items.Conflict  # its transaction is only half visible yet
            if (
                record is None
                or record.account.void
                or (
                    claim_id == ticket.key_id
                    and (record.account.charge.status == "unpaid" or now >= item["ttl"])
                )
            ):
                lapsed.append(item["task_id"])
                continue
            held[claim_id] = Claim(
                record,
                same_payment=item["payment_hash"] == ticket.payment_hash,
                same_request=item["request_hash"] == ticket.request_hash,
            )
        return Standing(held.get(ticket.authorization_id), held.get(ticket.key_id or ""), lapsed)

    def claim(self, ticket: Ticket, record: Record, standing: Standing) -> Record:
        """Store the task with its claims, or raise `Conflict` if another request was first."""
        now = int(record.account.created_at)
        claim = {
            "task_id": record.task_id,
            "payment_hash": ticket.payment_hash,
            "request_hash": ticket.request_hash,
            "claimed_at": now,
        }
        claims = [{**claim, "pk": ticket.authorization_id}]
        if ticket.key_id:
            claims.append({**claim, "pk": ticket.key_id, "ttl": now + KEY_SECONDS})
        holders = [record.task_id, *standing.lapsed]
        table = self.records.ledger_table
        return self.records.create(record, [items.put(table, c, task_id=holders) for c in claims])
