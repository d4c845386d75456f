"""Reads a run, finished or still growing."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from livelineage.acquisition.notes import Incident, Trigger
from livelineage.acquisition.tables import unpack
from livelineage.errors import RunError
from livelineage.store import schema
from livelineage.store.database import connect
from livelineage.store.edits import EditLog, Revision
from livelineage.store.overlay import Overlay
from livelineage.tracker.results import NUCLEUS, Nuclei

_SELECT_FRAMES = """
SELECT position, t, time_s, offset_z, offset_y, offset_x, estimates, npy
FROM {table} JOIN frames USING (position, t) WHERE t >= ? AND t < ? ORDER BY position, t
"""
_NO_END = 2**62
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
    """A stored run. Each call sees it as it is at that moment, and never delays the tracker.

    Final frames show the user's edits, unless `edits` is False.
    """

    def __init__(self, folder: str | PathLike[str], *, edits: bool = True) -> None:
        self.folder = Path(folder)
        self._log = EditLog(self.folder) if edits else None
        self._overlaid: tuple[Revision, range, Overlay]
        self._overlaid = (0, 0), range(0), Overlay((), self._automatic)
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
        rows = list(self.counts().values())
        if not rows:
            return Summary(0, 0, 0, 0, 0, 0)
        nuclei, linked, divisions = map(sum, zip(*rows, strict=True))
        return Summary(len(rows), nuclei, rows[0][0], rows[-1][0], linked, divisions)

    def counts(self) -> dict[int, tuple[int, int, int]]:
        """For each final frame, its numbers of nuclei, of links and of divisions."""
        rows = self._query("SELECT t, count, linked, divisions FROM nuclei ORDER BY t")
        counts, overlay = {row[0]: row[1:] for row in rows}, self.overlay()
        for t in overlay.reshaped:
            if t in counts:
                counts[t] = tuple((counts[t] + overlay.effect(t).gains).tolist())
        return counts

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[FrameRecord]:
        """The final frames with `start <= t < stop`, one in memory at a time."""
        apply = self.overlay().applier()
        for frame in self._records("nuclei", start, _NO_END if stop is None else stop):
            yield replace(frame, nuclei=apply(frame.t, frame.nuclei))

    def frame(self, t: int) -> FrameRecord | None:
        """One final frame, or None if there is none at `t`."""
        return next(self.frames(t, t + 1), None)

    def overlay(self) -> Overlay:
        """The edits as they are now."""
        revision, unsettled, overlay = self._overlaid
        if not self._log or (now := self._log.revision()) == revision == (0, 0):
            return overlay
        if (now, redone := self.unsettled()) != (revision, unsettled):
            earlier = overlay if redone == unsettled else None
            overlay = Overlay(self._log.changes(), self._automatic, earlier)
            self._overlaid = now, redone, overlay
        return overlay

    def unsettled(self) -> range:
        """The last frames of a run that ended early. They are tracked anew if it is resumed."""
        if (info := self.info).state not in ("interrupted", "failed"):
            return range(0)
        [(count,)] = self._query("SELECT count(*) FROM nuclei")
        return range(max(count - info.settings["window"]["lag"], 0), count)

    def timeline(self, start: int = 0, stop: int = _NO_END) -> list[FrameRecord]:
        """The tracked frames with `start <= t < stop`, final or not, without its nuclei."""
        sql = "SELECT position, t, time_s, offset_z, offset_y, offset_x, estimates FROM frames"
        rows = self._query(f"{sql} WHERE t >= ? AND t < ? ORDER BY t", start, stop)
        none = np.empty(0, NUCLEUS)
        return [
            FrameRecord(p, t, s, (z, y, x), json.loads(e), none) for p, t, s, z, y, x, e in rows
        ]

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
        return next(self._records("provisional", 0, _NO_END), None)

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

    def _automatic(self, t: int) -> Nuclei | None:
        return next((frame.nuclei for frame in self._records("nuclei", t, t + 1)), None)

    def _records(self, table: str, start: int, stop: int) -> Iterator[FrameRecord]:
        rows = self._query(_SELECT_FRAMES.format(table=table), start, stop)
        for position, t, time_s, z, y, x, estimates, blob in rows:
            try:
                values, nuclei = json.loads(estimates), unpack(blob)
            except (ValueError, EOFError) as error:
                raise RunError(f"frame {t} of {self.folder} is damaged: {error}") from error
            yield FrameRecord(position, t, time_s, (z, y, x), values, nuclei)

    def _query(self, sql: str, *parameters: object) -> Iterator[Any]:
        try:
            with closing(connect(self.folder / schema.DATABASE, "ro")) as db:
                yield from db.execute(sql, parameters)
        except sqlite3.Error as error:
            raise RunError(f"cannot read {self.folder}: {error}") from error
