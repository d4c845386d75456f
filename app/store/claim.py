"""Takes a folder for a run. Nothing in it is ever overwritten, unless it is that run's own."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from livelineage.acquisition.lock import Lock
from livelineage.errors import FinishedError, PausedError, RunError
from livelineage.store import checkpoint, schema
from livelineage.store.checkpoint import Progress
from livelineage.store.database import connect

_FIRST_FILES = (
    schema.MASK,
    schema.PRESET,
    *(schema.DATABASE + suffix for suffix in ("-journal", "-wal", "-shm", "")),
)
_TAKEN = "{} already exists and is never overwritten; choose another name"


class Claim:
    """The sole right to write in a folder: a new or empty one, or one with a run like `wanted`."""

    def __init__(self, folder: Path, wanted: Progress | None) -> None:
        self._folder, self._made = folder, not folder.exists()
        self.earlier = self._earlier(wanted)
        """The checkpoint of the run that is resumed."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not (self.earlier or self._unused()):
                raise FileExistsError
            self._lock = Lock(folder / schema.LOCK)
        except (FileExistsError, BlockingIOError):
            if self.earlier:
                raise PausedError(f"another process is writing {folder}") from None
            raise RunError(_TAKEN.format(folder)) from None
        except OSError as error:
            kind = PausedError if self.earlier else RunError
            raise kind(f"cannot write to {folder}: {error.strerror}") from None
        try:
            self.earlier = self._earlier(wanted)  # its last writer may have only just left
            if not self.earlier:
                if not self._unused():
                    raise RunError(_TAKEN.format(folder))
                self._clear()
        except BaseException:
            self.release()
            raise

    def release(self, *, discard: bool = False) -> None:
        """Give the folder up, and with `discard` remove a run that holds no frame."""
        if discard:
            self._clear()
        self._lock.release()
        if discard and self._made:
            with suppress(OSError):
                self._folder.rmdir()

    def _earlier(self, wanted: Progress | None) -> Progress | None:
        folder = self._folder
        if wanted is None or (found := checkpoint.peek(folder)) is None:
            return None
        stored, state = found
        if (stored.key, stored.stream, stored.served) != (wanted.key, wanted.stream, wanted.served):
            other = "" if state == "finished" else ". Only its own input can resume it"
            raise RunError(_TAKEN.format(folder) + other)
        if state == "finished":
            raise FinishedError(_TAKEN.format(folder), stored.tracked + stored.lost)
        if changed := [name for name, now in wanted.setup.items() if stored.setup.get(name) != now]:
            raise PausedError(
                f"{folder} already exists, and cannot be resumed with a change of "
                f"{' and '.join(changed)}; go back to what it began with, or choose another name"
            )
        return stored

    def _unused(self) -> bool:
        """Whether it is empty, but for what a writer leaves if killed while it creates a run."""
        names = {file.name for file in self._folder.iterdir()}
        if names and not (schema.LOCK in names and names <= {schema.LOCK, *_FIRST_FILES}):
            return False
        if schema.DATABASE not in names:
            return True
        with suppress(sqlite3.Error), closing(connect(self._folder / schema.DATABASE, "rw")) as db:
            return not db.execute("SELECT * FROM sqlite_master").fetchall()
        return False

    def _clear(self) -> None:
        with suppress(OSError):
            for name in _FIRST_FILES:
                (self._folder / name).unlink(missing_ok=True)
