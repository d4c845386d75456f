"""What a run needs to go on after a stop: who may resume it, and from where."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel

from livelineage.acquisition.stream import StreamInfo
from livelineage.acquisition.tables import pack, unpack
from livelineage.store import schema
from livelineage.store.database import connect

Arrays = Mapping[str, NDArray[Any]]
TABLES = """
CREATE TABLE resume (progress TEXT NOT NULL);
CREATE TABLE checkpoint (name TEXT PRIMARY KEY, npy BLOB NOT NULL);
"""


class Progress(BaseModel):
    """The part of a checkpoint that is not arrays. It stays when the run is finished."""

    key: str
    """A digest of the key that opens the run again."""
    stream: StreamInfo
    setup: dict[str, Any]
    """Whatever else the tracks depend on."""
    served: bool
    tracked: int = 0
    final: int = 0
    lost: int = 0
    """Frames of the stream that never came, and so have no `t`."""
    checksum: int = 0
    """Of the frames tracked."""
    seconds: dict[str, float] = {}


def peek(folder: Path) -> tuple[Progress, schema.State] | None:
    """How far a folder's run has got; None unless it holds a run that was made to be resumed."""
    # Opened for writing, since only then can SQLite undo what a killed writer left half done.
    with (
        suppress(sqlite3.Error, ValueError),
        closing(connect(folder / schema.DATABASE, "rw")) as db,
    ):
        [(progress, state)] = db.execute(
            "SELECT progress, json_extract(value, '$') FROM resume, run WHERE key = 'state'"
        )
        return Progress.model_validate_json(progress), state
    return None


def save(db: sqlite3.Connection, progress: Progress, arrays: Arrays) -> None:
    """Replace the checkpoint, within the caller's transaction."""
    db.execute("DELETE FROM resume")
    db.execute("DELETE FROM checkpoint")
    db.execute("INSERT INTO resume VALUES (?)", (progress.model_dump_json(),))
    rows = ((name, pack(array)) for name, array in arrays.items())
    db.executemany("INSERT INTO checkpoint VALUES (?, ?)", rows)


def load(db: sqlite3.Connection) -> Arrays:
    """The checkpoint's arrays."""
    return {name: unpack(blob) for name, blob in db.execute("SELECT name, npy FROM checkpoint")}
