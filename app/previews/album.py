"""The file that holds a run's previews."""

import io
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

import imagecodecs
import numpy as np
from PIL import Image

from livelineage.acquisition.tables import pack, unpack
from livelineage.lineage_events import amended
from livelineage.previews.volume import Volume, levels, to_bytes
from livelineage.store.database import connect
from livelineage.tracker.results import FrameResult, Nuclei

PREVIEWS = "previews.sqlite"
QUOTA_BYTES = 2**30
_JPEG_SIDE = 60_000
_TABLES = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS pictures (
    t INTEGER NOT NULL, kind TEXT NOT NULL, layout TEXT NOT NULL, jpeg BLOB NOT NULL,
    PRIMARY KEY (t, kind)
);
CREATE TABLE IF NOT EXISTS provisional (
    t INTEGER PRIMARY KEY, nuclei BLOB NOT NULL, revised BLOB NOT NULL, withdrawn BLOB NOT NULL
);
"""
# Crops go first. Then every other frame goes, and so on, so that those left span the run.
_MAKE_ROOM = """
DELETE FROM pictures WHERE rowid IN (
    SELECT rowid FROM pictures WHERE t > 0 AND t < ? AND kind != 'stack'
    ORDER BY kind != 'crops', t & -t, t LIMIT 3
)
"""
Kind = Literal["z", "y", "x", "stack", "crops"]
"""The projection along an axis, a coarse copy of the frame, or the doubtful places."""
PROJECTIONS: tuple[Kind, ...] = ("z", "y", "x")


class AlbumWriter:
    """Creates or continues the file. What is put appears at the next `commit`."""

    def __init__(self, folder: Path, quota_bytes: int = QUOTA_BYTES) -> None:
        self._quota_bytes = quota_bytes
        self._db = connect(folder / PREVIEWS, "rwc")
        self._db.executescript(_TABLES)

    def put(self, t: int, kind: Kind, volumes: Sequence[Volume], **facts: object) -> None:
        """Store volumes of one shape and step as one JPEG, in which their planes are tiles."""
        data = np.stack([v.data for v in volumes]) if len(volumes) > 1 else volumes[0].data[None]
        low, high = levels(data)
        grey = to_bytes(data, low, high, 0.5)  # the root keeps dim nuclei
        rows = grey.reshape(-1, data.shape[-2 if kind == "x" else -1])
        if (columns := -(-len(rows) // _JPEG_SIDE)) > 1:
            rows = np.hstack(np.split(np.pad(rows, ((0, -len(rows) % columns), (0, 0))), columns))
        jpeg = imagecodecs.jpeg8_encode(rows, level=80)  # Pillow would hold up the tracker's thread
        layout = facts | {
            "shape": data.shape,
            "columns": columns,
            "levels": (low, high),
            "origins": [each.origin.tolist() for each in volumes],
            "step": volumes[0].step.tolist(),
        }
        if kind == "stack":  # only the first frame's and the newest are kept
            self._db.execute("DELETE FROM pictures WHERE kind = 'stack' AND t > 0")
        self._db.execute(
            "INSERT OR REPLACE INTO pictures VALUES (?, ?, ?, ?)",
            (t, kind, json.dumps(layout), jpeg),
        )

    def put_provisional(self, result: FrameResult) -> None:
        """Keep a frame's provisional nuclei and what it revises, until it is final."""
        tables = map(pack, (result.nuclei, result.revised, np.asarray(result.withdrawn)))
        self._db.execute("DELETE FROM provisional WHERE t >= ?", (result.t,))
        self._db.execute("INSERT INTO provisional VALUES (?, ?, ?, ?)", (result.t, *tables))

    def commit(self, newest: int, final: int) -> None:
        """Publish what was put, given the newest frame and the last final one."""
        self._db.execute("DELETE FROM provisional WHERE t <= ?", (final,))
        used = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        while self._db.execute(used).fetchone()[0] > self._quota_bytes:
            if not self._db.execute(_MAKE_ROOM, (newest,)).rowcount:
                break
        self._db.commit()

    def close(self) -> None:
        """Leave a single file if no reader prevents it."""
        with closing(self._db), suppress(sqlite3.Error):
            self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")


class Album:
    """Reads a run's previews. What is missing or damaged is absent."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / PREVIEWS

    def facts(self, t: int, kind: Kind) -> dict[str, Any]:
        """What was noted with a picture."""
        rows = self._query("SELECT layout FROM pictures WHERE t = ? AND kind = ?", t, kind)
        return dict(json.loads(rows[0][0])) if rows else {}

    def volumes(self, t: int, kind: Kind) -> list[Volume]:
        """A picture's volumes, in the frame's own grey levels."""
        rows = self._query("SELECT layout, jpeg FROM pictures WHERE t = ? AND kind = ?", t, kind)
        if not rows:
            return []
        layout = json.loads(rows[0][0])
        tiles = np.asarray(Image.open(io.BytesIO(rows[0][1]), formats=["JPEG"]))
        grey = np.vstack(np.hsplit(tiles, layout["columns"])).ravel()[: np.prod(layout["shape"])]
        low, high = layout["levels"]
        data = (low + (high - low) * np.linspace(0, 1, 256) ** 2).astype(np.float32)[grey]
        parts = zip(data.reshape(layout["shape"]), layout["origins"], strict=True)
        return [Volume(each, np.array(origin), np.array(layout["step"])) for each, origin in parts]

    def newest(self) -> int:
        """The last frame that has a picture, or -1."""
        return int((self._query("SELECT coalesce(max(t), -1) FROM pictures") or [[-1]])[0][0])

    def provisional(self, t: int) -> Nuclei | None:
        """A frame that is not yet final, with the revisions that later frames brought."""
        sql = """SELECT t, iif(t = ?1, nuclei, NULL), revised, withdrawn
            FROM provisional WHERE t >= ?1 ORDER BY t"""
        if not (rows := self._query(sql, t)) or rows[0][0] != t:
            return None
        nuclei = unpack(rows[0][1])
        for _, _, revisions, withdrawn in rows[1:]:
            nuclei = amended(nuclei, t, unpack(revisions), unpack(withdrawn))
        return nuclei

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with suppress(sqlite3.Error), closing(connect(self._file, "ro")) as db:
            return db.execute(sql, parameters).fetchall()
        return []
