"""What a command has paid for and not yet shown, kept so that running it again doesn't pay again.

Each run has a small SQLite file, which it keeps locked. The lock goes when the process does,
however it ends, and that is how an interrupted run is told from one that is still going.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from distill_pipeline.cli.inputs.sheet import Sheet, parse_sheet
from distill_pipeline.models import Order, Status
from distill_pipeline.state import state_folder
from pipeline_core.protocol import rawjson

_KEPT_SECONDS = 14 * 24 * 3600  # a batch may run for a week, and its rows are kept for another
_FAULTS = (OSError, RuntimeError, sqlite3.Error)  # the second is for want of a home folder
_RUN = "?" * 16


class Purchase(BaseModel):
    order: Order | None = None  # from before it is sent until it is answered
    before: "Purchase | None" = None  # what to go back to, if that order is refused
    task_id: str | None = None
    # The rest are for a batch.
    work: str = ""  # a digest of its workflow and rows
    trial: bool = False  # it has only the first of them
    shown: bool = False  # a command has seen it end
    earlier: str | None = None  # a batch of the same job, with more rows than this one
    most_rows: int = 0  # of the two

    def after(self, status: Status) -> "Purchase | None":
        """What is left to remember once that status has been shown."""
        if not status.ended:
            return self
        more_to_do = self.work and (self.trial or status.status != "completed")
        return self.model_copy(update={"shown": True}) if more_to_do else None


class Unfinished:
    """`purchase` starts as what the last run of `command` left, if it left anything.

    With no `command`, or nowhere to write, nothing is kept.
    """

    def __init__(self, command: str | None) -> None:
        self.purchase: Purchase | None = None
        self.running_elsewhere = False
        self._db: sqlite3.Connection | None = None
        self._path: Path | None = None
        if command is None:
            return
        with suppress(*_FAULTS):
            self._path = (folder := _folder("unfinished")) / f"{command}-{secrets.token_hex(8)}"
            self._path.touch(0o600)  # whoever has an order or a task's id can read its result
            self._db = _locked(self._path, seconds=30)
            # Ours is locked first, so that of two runs that start together one sees the other.
            for path in sorted({*folder.glob(f"{command}-{_RUN}")} - {self._path}):
                self._take_over(path)

    @property
    def is_kept(self) -> bool:
        return self._db is not None

    def keep(self, purchase: Purchase | None) -> None:
        self.purchase = purchase
        if self._db:
            try:
                _write(self._db, purchase)
            except sqlite3.Error:
                self._db.close()
                self._db = None

    def close(self) -> None:
        if self._db:
            self._db.close()
        if self._path and self.purchase is None:
            with suppress(OSError):
                self._path.unlink()

    def _take_over(self, path: Path) -> None:
        try:
            with _opened(path) as (db, left):
                if left and not self.purchase:
                    self.keep(left)
                    _write(db, None if self.is_kept else left)
        except sqlite3.Error as error:
            self.running_elsewhere |= error.sqlite_errorcode == sqlite3.SQLITE_BUSY


def mark_shown(status: Status) -> None:
    """Another command has finished what an interrupted one began."""
    with suppress(*_FAULTS):
        for path in (state_folder().absolute() / "unfinished").glob(f"*-{_RUN}"):
            with suppress(sqlite3.Error), _opened(path) as (db, left):
                if left and left.task_id == status.task_id:
                    _write(db, left.after(status))


def digest(*parts: object) -> str:
    return hashlib.sha256(rawjson.canonical(rawjson.dump([*parts]))).hexdigest()[:32]


def keep_sheet(task_id: str, sheet: Sheet) -> None:
    """The service never shows a batch's input, and its table may be asked for later."""
    with suppress(*_FAULTS):
        draft = _folder("sheets") / secrets.token_hex(8)
        draft.touch(0o600)
        draft.write_text(f"{sheet.suffix}/{sheet.text}", encoding="utf-8")
        draft.replace(draft.with_name(digest(task_id)))


def kept_sheet(task_id: str) -> Sheet | None:
    try:
        kept = (state_folder() / "sheets" / digest(task_id)).read_text(encoding="utf-8")
    except _FAULTS:
        return None
    suffix, _, text = kept.partition("/")
    return parse_sheet(text, suffix, "The batch's input")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[sqlite3.Connection, Purchase | None]]:
    """Another run's file, which is removed if it is emptied. One found empty may be brand new."""
    with closing(_locked(path, seconds=0)) as db:
        before = _read(db)
        yield db, before
        emptied = before and not _read(db)
    if emptied:
        path.unlink(missing_ok=True)


def _locked(path: Path, seconds: float) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.as_uri()}?mode=rw", seconds, isolation_level=None, uri=True)
    try:
        db.executescript(
            "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 0; BEGIN EXCLUSIVE;"
            "PRAGMA locking_mode = EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS kept (id PRIMARY KEY, purchase); COMMIT"
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def _read(db: sqlite3.Connection) -> Purchase | None:
    [text] = db.execute("SELECT max(purchase) FROM kept").fetchone()
    return Purchase.model_validate_json(text) if text else None


def _write(db: sqlite3.Connection, purchase: Purchase | None) -> None:
    db.execute("REPLACE INTO kept VALUES (1, ?)", [purchase and purchase.model_dump_json()])


def _folder(name: str) -> Path:
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    (folder := state_folder().absolute() / name).mkdir(0o700, exist_ok=True)
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
    return folder
