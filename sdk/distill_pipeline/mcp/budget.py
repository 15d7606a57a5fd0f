"""What a wallet has signed for in the last 24 hours, in a file that every process shares.

A purchase counts in full from before it is signed, and for less only once its receipt says so.
"""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from distill_pipeline.errors import PipelineError
from distill_pipeline.state import state_folder

_WINDOW = 24 * 3600  # which is also how long a deployment honours an idempotency key
_TABLE = """
CREATE TABLE IF NOT EXISTS purchases (
    id TEXT PRIMARY KEY,         -- and the idempotency key of each payment for it
    wallet TEXT NOT NULL,
    url TEXT NOT NULL,
    request TEXT NOT NULL,       -- a hash
    amount INTEGER NOT NULL,     -- the most that it can have cost
    payments INTEGER NOT NULL,   -- that were signed, and not ruled out
    began_at REAL NOT NULL,
    signed_at REAL NOT NULL,
    task_id TEXT,                -- null until an answer comes
    settled INTEGER NOT NULL DEFAULT 0
)"""


class OverBudget(Exception):
    def __init__(self, left: int) -> None:
        self.left = left


class BudgetUnreadable(PipelineError):
    pass


@dataclass(frozen=True)
class Reservation:
    id: str
    began_at: float
    joined: bool  # an earlier payment for the same request is still unanswered


class Budget:
    def __init__(self, limit: int) -> None:
        self._path, self._limit = state_folder() / "budget.sqlite3", limit
        with self._transaction():
            pass  # so that a file that can't be kept stops the command as it starts

    def reserve(self, wallet: str, url: str, request: str, price: int) -> Reservation:
        """Payments for one unanswered request share a key, so only one of them can be taken."""
        now = time.time()
        with self._transaction() as db:
            db.execute("DELETE FROM purchases WHERE signed_at <= ?", [now - _WINDOW])
            unanswered = db.execute(
                "SELECT id, amount, payments, began_at FROM purchases "
                "WHERE wallet = ? AND url = ? AND request = ? AND task_id IS NULL",
                [wallet, url, request],
            ).fetchone()
            key, held, payments, began_at = unanswered or (secrets.token_hex(16), 0, 0, now)
            [spent] = db.execute(
                "SELECT coalesce(sum(amount), 0) FROM purchases WHERE wallet = ?", [wallet]
            ).fetchone()
            if price > (left := max(0, self._limit - spent) + held):
                raise OverBudget(left)
            db.execute(
                "REPLACE INTO purchases VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, 0)",
                [key, wallet, url, request, max(price, held), payments + 1, began_at, now],
            )
        return Reservation(key, began_at, joined=bool(unanswered))

    def release(self, purchase: str) -> None:
        """One of its payments was surely not taken."""
        with self._transaction() as db:
            db.execute("UPDATE purchases SET payments = payments - 1 WHERE id = ?", [purchase])
            db.execute("DELETE FROM purchases WHERE payments = 0 AND task_id IS NULL")

    def record(self, purchase: str, task_id: str, cost: int | None) -> None:
        """`cost` is None while money may still move."""
        with self._transaction() as db:
            db.execute(  # a caller's own idempotency key can find a task that is counted already
                "DELETE FROM purchases WHERE id = ? AND task_id IS NULL AND EXISTS "
                "(SELECT 1 FROM purchases AS p WHERE p.task_id = ? AND p.url = purchases.url)",
                [purchase, task_id],
            )
            db.execute(
                "UPDATE purchases SET task_id = ?, amount = coalesce(?, amount), settled = ? "
                "WHERE id = ? AND NOT settled",
                [task_id, cost, cost is not None, purchase],
            )

    def unsettled(self, wallet: str) -> list[tuple[str, str, str]]:
        """The id, URL and task id of each purchase of which something may have come back."""
        with self._transaction() as db:
            return db.execute(
                "SELECT id, url, task_id FROM purchases WHERE wallet = ? AND signed_at > ? "
                "AND task_id IS NOT NULL AND NOT settled ORDER BY amount DESC",
                [wallet, time.time() - _WINDOW],
            ).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            # Whoever has a task's id can read it.
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
            with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as db, db:
                db.execute("BEGIN IMMEDIATE")
                db.execute(_TABLE)
                yield db
        except (OSError, sqlite3.Error) as error:
            raise BudgetUnreadable(
                f"The budget can't be kept in {self._path} ({error}), so nothing is signed. "
                "Mend the file, or set PIPELINE_STATE_DIR."
            ) from None
