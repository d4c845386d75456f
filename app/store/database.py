"""Opens the SQLite files of a run."""

import sqlite3
from os import fsencode
from pathlib import Path
from typing import Literal
from urllib.parse import quote


def connect(file: Path, mode: Literal["ro", "rw", "rwc"]) -> sqlite3.Connection:
    """A connection for one thread at a time. Only "rwc" creates the file."""
    uri = f"file:{quote(fsencode(file), safe='')}?mode={mode}"
    db = sqlite3.connect(uri, uri=True, check_same_thread=False)
    db.execute("PRAGMA secure_delete = OFF")  # some builds would write zeros over each checkpoint
    return db
