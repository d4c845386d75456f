"""Reads a run, finished or still growing."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from os import PathLike, fsencode
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np

from livelineage.acquisition.notes import Incident, Trigger
from livelineage.acquisition.tables import unpack
from livelineage.errors import RunError
from livelineage.store import schema
from livelineage.tracker.results import NUCLEUS, Nuclei

_SELECT_FRAMES = """
SELECT position, t, time_s, offset_z, offset_y, offset_x, estimates, npy
FROM {table} JOIN frames USING (position, t) WHERE t >= ? ORDER BY position, t
"""
_Note = TypeVar("_Note", Trigger, Incident)


@dataclass(frozen=True)
class FrameRecord:
    """One stored frame."""

    position: int
    t: int
    time_s: float | None
    offset_um: tuple[float, float, float]
    estimates: dict[str, Any]
    """The fields of the tracker's `Estimates`."""
    nuclei: Nuclei


@dataclass(frozen=True)
class Summary:
    """Counts over the final frames."""

    frames: int
    nuclei: int
    first_count: int
    last_count: int
    linked: int
    """Nuclei that have a parent."""
    divisions: int


class Run:
    """A stored run. Each call sees it as it is at that moment, and never delays the tracker."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        if not (self.folder / schema.DATABASE).is_file():
            raise RunError(f"{self.folder} is not a run: it has no {schema.DATABASE}")
        [(application, version)] = self._query(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        )
        if application != schema.APPLICATION_ID:
            raise RunError(f"{self.folder} is not a livelineage run")
        if version > schema.FORMAT_VERSION:
            raise RunError(
                f"{self.folder} has run format {version}, and this release reads up to "
                f"{schema.FORMAT_VERSION}; upgrade livelineage"
            )

    @property
    def info(self) -> schema.RunInfo:
        """Scale, settings, device and state."""
        rows = self._query("SELECT key, value FROM run")
        return schema.RunInfo.model_validate({key: json.loads(value) for key, value in rows})

    def summary(self) -> Summary:
        """Counts of frames, nuclei, links and divisions."""
        rows = list(self._query("SELECT count, linked, divisions FROM nuclei ORDER BY t"))
        if not rows:
            return Summary(0, 0, 0, 0, 0, 0)
        nuclei, linked, divisions = map(sum, zip(*rows, strict=True))
        return Summary(len(rows), nuclei, rows[0][0], rows[-1][0], linked, divisions)

    def frames(self, start: int = 0) -> Iterator[FrameRecord]:
        """The final frames from `t = start` on, one in memory at a time."""
        return self._records("nuclei", start)

    def follow(self, start: int = 0, poll_s: float = 0.2) -> Iterator[FrameRecord]:
        """Like `frames`, but waits for more for as long as the run's state is "running"."""
        while True:
            ended = self.info.state != "running"  # read first, so that no last frame is missed
            for frame in self.frames(start):
                start = frame.t + 1
                yield frame
            if ended:
                return
            time.sleep(poll_s)

    def latest(self) -> FrameRecord | None:
        """The newest frame of a growing run, whose nuclei are provisional; otherwise None."""
        return next(self._records("provisional", 0), None)

    def nuclei(self) -> Nuclei:
        """All final nuclei in one structured array."""
        parts = [frame.nuclei for frame in self.frames()]
        return np.concatenate(parts) if parts else np.empty(0, NUCLEUS)

    def triggers(self) -> list[Trigger]:
        """Every firing of a rule, with what came of it."""
        return self._notes(Trigger, "triggers")

    def incidents(self) -> list[Incident]:
        """What went wrong at the microscope."""
        return self._notes(Incident, "incidents")

    def _notes(self, kind: type[_Note], table: str) -> list[_Note]:
        columns = [name for name in kind.model_fields if name != "kind"]
        rows = self._query(f"SELECT {', '.join(columns)} FROM {table} ORDER BY rowid")
        return [kind(**dict(zip(columns, row, strict=True))) for row in rows]

    def _records(self, table: str, start: int) -> Iterator[FrameRecord]:
        rows = self._query(_SELECT_FRAMES.format(table=table), start)
        for position, t, time_s, z, y, x, estimates, blob in rows:
            try:
                values, nuclei = json.loads(estimates), unpack(blob)
            except (ValueError, EOFError) as error:
                raise RunError(f"frame {t} of {self.folder} is damaged: {error}") from error
            yield FrameRecord(position, t, time_s, (z, y, x), values, nuclei)

    def _query(self, sql: str, *parameters: object) -> Iterator[Any]:
        uri = f"file:{quote(fsencode(self.folder / schema.DATABASE), safe='')}?mode=ro"
        try:
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as db:
                yield from db.execute(sql, parameters)
        except sqlite3.Error as error:
            raise RunError(f"cannot read {self.folder}: {error}") from error
