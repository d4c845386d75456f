"""Keeps two processes out of one folder."""

import sqlite3
from contextlib import suppress
from pathlib import Path


class Lock:
    """Held from construction. SQLite's file locks work on every system, and end with the process.

    Raises BlockingIOError if another holds it, and OSError if its file cannot be made.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            self._db = sqlite3.connect(file, timeout=0, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = OFF")
            self._db.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            kind = BlockingIOError if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else OSError
            raise kind(None, str(error), str(file)) from None

    def release(self) -> None:
        """Let others in."""
        self._db.close()
        with suppress(OSError):
            self._file.unlink()
