"""Writes a run, one transaction for each frame."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from livelineage.acquisition.notes import Note
from livelineage.acquisition.tables import pack
from livelineage.errors import RunError
from livelineage.store import schema
from livelineage.tracker.results import FinalFrame, FrameResult


class RunWriter:
    """Creates a run in a new or empty folder. It may be used by one thread at a time."""

    def __init__(self, folder: Path, info: schema.RunInfo, mask: NDArray[np.bool_] | None) -> None:
        self._folder = folder
        self._made_folder = not folder.exists()
        self._claim()
        with self._storing():
            self._db = sqlite3.connect(folder / schema.DATABASE, check_same_thread=False)
            try:
                self._create(info, mask)
            except (sqlite3.Error, OSError):
                self.discard()
                raise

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
        estimates = json.dumps(asdict(result.estimates), default=lambda scalar: scalar.item())
        with self._storing(), self._db:
            self._db.execute(
                "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)",
                (position, int(result.t), time_s, *offset_um, estimates),
            )
            self._db.execute(
                "INSERT OR REPLACE INTO provisional VALUES (?, ?, ?)",
                (position, int(result.t), pack(result.nuclei)),
            )
            self._insert_final(position, result.final)

    def note(self, note: Note) -> None:
        """Store a trigger or an incident."""
        row = note.model_dump(exclude={"kind"})
        columns, values = ", ".join(row), ", ".join("?" * len(row))
        with self._storing(), self._db:
            self._db.execute(
                f"INSERT OR REPLACE INTO {note.kind}s ({columns}) VALUES ({values})",
                list(row.values()),
            )

    def flush(self, position: int, frames: Iterable[FinalFrame]) -> None:
        """Store the frames that were still provisional when the movie ended."""
        with self._storing(), self._db:
            self._insert_final(position, frames)
            self._db.execute("DELETE FROM provisional WHERE position = ?", (position,))

    def close(self) -> None:
        """Leave a single file, which can also be read from read-only media."""
        with suppress(sqlite3.Error):  # an open reader prevents it, and WAL is just as valid
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.close()

    def discard(self) -> None:
        """Remove a run that holds no frame, so that its name can be used again."""
        self.close()
        with suppress(OSError):
            for name in (schema.DATABASE, schema.MASK):
                (self._folder / name).unlink(missing_ok=True)
            if self._made_folder:
                self._folder.rmdir()

    def _claim(self) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if any(self._folder.iterdir()):
                raise FileExistsError
            (self._folder / schema.DATABASE).touch(exist_ok=False)  # only one of two racers wins
        except FileExistsError:
            raise RunError(
                f"{self._folder} already exists and is never overwritten; choose another name"
            ) from None
        except OSError as error:
            raise RunError(f"cannot create {self._folder}: {error.strerror}") from None

    def _create(self, info: schema.RunInfo, mask: NDArray[np.bool_] | None) -> None:
        self._db.execute("PRAGMA journal_mode = WAL")
        # A power cut may lose the last frames but never corrupts the file.
        self._db.execute("PRAGMA synchronous = NORMAL")
        with self._db:
            self._db.executescript(
                f"BEGIN; PRAGMA application_id = {schema.APPLICATION_ID};"
                f"PRAGMA user_version = {schema.FORMAT_VERSION}; {schema.TABLES}"
            )
            self._set(info.model_dump())
        if mask is not None:
            file, pixels = self._folder / schema.MASK, mask.view(np.uint8)
            tifffile.imwrite(file, pixels, photometric="minisblack", compression="zlib")

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise RunError(f"cannot write to {self._folder}: {error}") from error

    def _set(self, info: Mapping[str, object]) -> None:
        rows = [(key, json.dumps(value)) for key, value in info.items()]
        self._db.executemany("INSERT OR REPLACE INTO run VALUES (?, ?)", rows)

    def _insert_final(self, position: int, frames: Iterable[FinalFrame]) -> None:
        for frame in frames:
            parents = frame.nuclei["parent_id"][frame.nuclei["parent_id"] >= 0]
            counts = len(frame.nuclei), len(parents), len(parents) - len(np.unique(parents))
            self._db.execute(
                "INSERT INTO nuclei VALUES (?, ?, ?, ?, ?, ?)",
                (position, int(frame.t), *counts, pack(frame.nuclei)),
            )
