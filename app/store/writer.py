"""Writes a run, one transaction for each frame."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from livelineage.acquisition.notes import Note
from livelineage.acquisition.tables import pack, unpack
from livelineage.classifiers.preset import Preset
from livelineage.errors import PausedError, RunError
from livelineage.store import checkpoint, schema
from livelineage.store.checkpoint import Arrays, Progress
from livelineage.store.claim import Claim
from livelineage.store.database import connect
from livelineage.tracker.results import FinalFrame, FrameResult, Nuclei


class RunWriter:
    """Creates a run in a new or empty folder. It may be used by one thread at a time.

    With `progress`, the run can be resumed, and one that matches it is opened again unchanged.
    """

    def __init__(
        self,
        folder: Path,
        info: schema.RunInfo,
        mask: NDArray[np.bool_] | None,
        preset: Preset | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._folder, self._claim = folder, Claim(folder, progress)
        self.earlier = self._claim.earlier
        """The checkpoint of the run that is resumed."""
        try:
            with self._storing(), ExitStack() as failure:
                self._db = connect(folder / schema.DATABASE, "rwc")
                failure.callback(self._db.close)
                if not self.earlier:  # so that the checkpoint's space can be given back
                    self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self._db.execute("PRAGMA journal_mode = WAL")
                # A power cut may lose the frames after the checkpoint, but corrupts nothing.
                self._db.execute("PRAGMA synchronous = NORMAL")
                if not self.earlier:
                    self._create(info, mask, preset, progress)
                failure.pop_all()
        except PausedError as error:
            self._claim.release(discard=not self.earlier)
            raise (error if self.earlier else RunError(str(error))) from error.__cause__

    @property
    def final_frames(self) -> int:
        """How many are stored."""
        with self._storing():
            return int(self._db.execute("SELECT count(*) FROM nuclei").fetchone()[0])

    def save(self, progress: Progress, arrays: Arrays) -> None:
        """Replace the checkpoint. It survives a power cut, since frames are let go for it."""
        with self._durably():
            checkpoint.save(self._db, progress, arrays)

    def load(self) -> Arrays:
        """The checkpoint's arrays."""
        with self._storing():
            return checkpoint.load(self._db)

    def rewind(self, progress: Progress) -> None:
        """Remove the frames after a checkpoint, which are about to be tracked again."""
        with self._storing(), self._db:
            self._db.execute("DELETE FROM frames WHERE t >= ?", (progress.tracked,))
            self._db.execute("DELETE FROM nuclei WHERE t >= ?", (progress.final,))

    def finish(self, progress: Progress, **info: object) -> None:
        """Like `update`, for a run that will never be resumed: its checkpoint is dropped."""
        with self._durably():
            self._set(info)
            checkpoint.save(self._db, progress, {})
        with suppress(sqlite3.Error):
            self._db.executescript("PRAGMA incremental_vacuum")

    def update(self, **info: object) -> None:
        """Change fields of the run's `RunInfo`."""
        with self._storing(), self._db:
            self._set(info)

    def add(
        self,
        position: int,
        result: FrameResult,
        time_s: float | None,
        offset_um: tuple[float, float, float],
    ) -> None:
        """Store a tracked frame, and the earlier ones that it made final."""
        estimates = json.dumps(vars(result.estimates), default=lambda scalar: scalar.item())
        with self._storing(), self._db:
            self._db.execute(
                "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)",
                (position, int(result.t), time_s, *offset_um, estimates),
            )
            self._db.execute(
                "INSERT OR REPLACE INTO provisional VALUES (?, ?, ?)",
                (position, int(result.t), pack(result.nuclei)),
            )
            _insert_final(self._db, position, result.final)

    def note(self, note: Note) -> None:
        """Store a trigger or an incident. Storing one again changes nothing."""
        row = note.model_dump(exclude={"kind"})
        columns, values = ", ".join(row), ", ".join("?" * len(row))
        conflict = "REPLACE" if note.kind == "trigger" else "IGNORE"
        with self._storing(), self._db:
            self._db.execute(
                f"INSERT OR {conflict} INTO {note.kind}s ({columns}) VALUES ({values})",
                list(row.values()),
            )

    def flush(self, position: int, frames: Iterable[FinalFrame]) -> None:
        """Store the frames that were still provisional when the movie ended."""
        with self._storing(), self._db:
            _insert_final(self._db, position, frames)
            self._db.execute("DELETE FROM provisional WHERE position = ?", (position,))

    def close(self, *, discard: bool = False) -> None:
        """Leave a single file, which can also be read from read-only media.

        With `discard`, remove a run that holds no frame, so that its name can be used again.
        """
        with suppress(sqlite3.Error):  # an open reader prevents it, and WAL is just as valid
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.close()
        self._claim.release(discard=discard)

    def _create(
        self,
        info: schema.RunInfo,
        mask: NDArray[np.bool_] | None,
        preset: Preset | None,
        progress: Progress | None,
    ) -> None:
        if mask is not None:
            file, pixels = self._folder / schema.MASK, mask.view(np.uint8)
            tifffile.imwrite(file, pixels, photometric="minisblack", compression="zlib")
        if preset is not None:
            preset.save(self._folder / schema.PRESET)
        with self._db:
            self._db.executescript(
                f"BEGIN; PRAGMA application_id = {schema.APPLICATION_ID};"
                f"PRAGMA user_version = {schema.FORMAT_VERSION};"
                f"{schema.TABLES} {checkpoint.TABLES}"
            )
            self._set(info.model_dump())
            if progress is not None:
                checkpoint.save(self._db, progress, {})

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise PausedError(f"cannot write to {self._folder}: {error}") from error

    @contextmanager
    def _durably(self) -> Iterator[None]:
        with self._storing():
            self._db.execute("PRAGMA synchronous = FULL")
            try:
                with self._db:
                    yield
            finally:
                self._db.execute("PRAGMA synchronous = NORMAL")

    def _set(self, info: Mapping[str, object]) -> None:
        rows = [(key, json.dumps(value)) for key, value in info.items()]
        self._db.executemany("INSERT OR REPLACE INTO run VALUES (?, ?)", rows)


def rewrite_nuclei(folder: Path, change: Callable[[Iterator[Nuclei]], Iterable[Nuclei]]) -> None:
    """Replace every final frame of a closed run by what `change` makes of it, or else none."""
    try:
        with closing(connect(folder / schema.DATABASE, "rw")) as db, db:
            keys = db.execute("SELECT position, t FROM nuclei ORDER BY t").fetchall()
            select = "SELECT npy FROM nuclei WHERE position = ? AND t = ?"
            stored = (unpack(db.execute(select, key).fetchone()[0]) for key in keys)
            for (position, t), nuclei in zip(keys, change(stored), strict=True):
                db.execute("DELETE FROM nuclei WHERE position = ? AND t = ?", (position, t))
                _insert_final(db, position, [FinalFrame(t, nuclei, np.zeros(0))])
    except sqlite3.Error as error:
        raise RunError(f"cannot write to {folder}: {error}") from error


def _insert_final(db: sqlite3.Connection, position: int, frames: Iterable[FinalFrame]) -> None:
    for frame in frames:
        parents = frame.nuclei["parent_id"][frame.nuclei["parent_id"] >= 0]
        counts = len(frame.nuclei), len(parents), len(parents) - len(np.unique(parents))
        db.execute(
            "INSERT INTO nuclei VALUES (?, ?, ?, ?, ?, ?)",
            (position, int(frame.t), *counts, pack(frame.nuclei)),
        )
