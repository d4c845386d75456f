"""The user's edits, in a database of their own so that they never compete with the tracker."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from livelineage.errors import RunError
from livelineage.store.database import connect

EDITS = "edits.sqlite"
FIRST_ADDED_ID = 2_000_000_000
"""Far above the tracker's ids, yet within the 32 bits that other programs allow."""
_TABLES = (
    "edits (number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, made TEXT NOT NULL)",
    """changes (
        edit INTEGER NOT NULL, action TEXT NOT NULL, t INTEGER NOT NULL, id INTEGER NOT NULL,
        parent_id INTEGER NOT NULL, nucleus TEXT
    )""",
)

Action = Literal[
    "accept", "link", "detach", "add", "delete", "background", "end", "right", "wrong", "unsure"
]
MARKS: tuple[Action, ...] = ("right", "wrong", "unsure")
"""Verdicts on links drawn at random, which change no nucleus."""
Revision = tuple[int, int]
"""The last edit's number and the count of edits. Numbers are never reused."""


class Change(NamedTuple):
    """What an edit does to one nucleus."""

    action: Action
    t: int
    id: int
    parent_id: int = -1
    nucleus: str | None = None
    """The fields of an added nucleus, as JSON."""


class EditLog:
    """The edits of the run in a folder. Each is one transaction."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / EDITS

    def revision(self) -> Revision:
        """Differs whenever the edits do."""
        with self._reading() as db:
            return _revision(db) if db else (0, 0)

    def changes(self) -> list[Change]:
        """In the order in which they were made."""
        with self._reading() as db:
            sql = f"SELECT {', '.join(Change._fields)} FROM changes ORDER BY rowid"
            return list(map(Change._make, db.execute(sql))) if db else []

    def append(self, kind: str, changes: Iterable[Change], seen: Revision) -> None:
        """Store an edit that was worked out from the revision `seen`."""
        with self._writing(seen) as db:
            made = datetime.now(UTC).isoformat(timespec="seconds")
            number = db.execute("INSERT INTO edits VALUES (NULL, ?, ?)", (kind, made)).lastrowid
            rows = ((number, *change) for change in changes)
            db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)

    def undo(self, seen: Revision) -> Change:
        """Take back the last edit of the revision `seen`, and return its first change."""
        if not seen[1]:
            raise RunError("there is nothing to undo")
        with self._writing(seen) as db:
            sql = f"SELECT {', '.join(Change._fields)} FROM changes WHERE edit = ? ORDER BY rowid"
            first = Change._make(db.execute(sql, seen[:1]).fetchone())
            db.execute("DELETE FROM changes WHERE edit = ?", seen[:1])
            db.execute("DELETE FROM edits WHERE number = ?", seen[:1])
            return first

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection | None]:
        if not self._file.exists():
            yield None
            return
        try:
            # Unlike "ro", this mode can roll back an edit that a crash cut short.
            with closing(connect(self._file, "rw")) as db:
                yield db if db.execute("SELECT 1 FROM sqlite_master").fetchone() else None
        except sqlite3.Error as error:
            raise RunError(f"cannot read the edits in {self._file}: {error}") from error

    @contextmanager
    def _writing(self, seen: Revision) -> Iterator[sqlite3.Connection]:
        try:
            with closing(connect(self._file, "rwc")) as db, db:
                db.execute("BEGIN IMMEDIATE")
                for table in _TABLES:
                    db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                if _revision(db) != seen:
                    raise RunError("the run was edited elsewhere meanwhile; look again")
                yield db
        except sqlite3.Error as error:
            raise RunError(f"cannot store the edit in {self._file}: {error}") from error


def _revision(db: sqlite3.Connection) -> Revision:
    last, count = db.execute("SELECT coalesce(max(number), 0), count(*) FROM edits").fetchone()
    return last, count
