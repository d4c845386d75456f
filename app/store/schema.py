"""The run format. `docs/run-format.md` is its specification."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from livelineage.acquisition.stream import ReadAs

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"LvLn")
DATABASE = "run.sqlite"
MASK = "mask.tif"
MASKS = "masks.ome.zarr"
PRESET = "preset.npz"
LOCK = "run.lock"

# A frame's nuclei are one blob, since a row for each would cost more than tracking it.
TABLES = """
CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE frames (
    position INTEGER NOT NULL, t INTEGER NOT NULL, time_s REAL,
    offset_z REAL NOT NULL, offset_y REAL NOT NULL, offset_x REAL NOT NULL,
    estimates TEXT NOT NULL,
    PRIMARY KEY (position, t)
);
CREATE TABLE nuclei (
    position INTEGER NOT NULL, t INTEGER NOT NULL,
    count INTEGER NOT NULL, linked INTEGER NOT NULL, divisions INTEGER NOT NULL,
    npy BLOB NOT NULL,
    PRIMARY KEY (position, t)
);
CREATE TABLE provisional (position INTEGER PRIMARY KEY, t INTEGER NOT NULL, npy BLOB NOT NULL);
CREATE TABLE triggers (
    number INTEGER PRIMARY KEY, rule TEXT NOT NULL, t INTEGER NOT NULL, track_id INTEGER,
    cause TEXT NOT NULL, time_s REAL NOT NULL, latency_ms REAL NOT NULL,
    outcome TEXT NOT NULL, detail TEXT NOT NULL
);
CREATE TABLE incidents (time_s REAL NOT NULL, detail TEXT NOT NULL, UNIQUE (time_s, detail));
"""

State = Literal["running", "finished", "interrupted", "failed"]


class RunInfo(BaseModel):
    """What was tracked, how, and how it ended. Each field is one row of the `run` table."""

    model_config = ConfigDict(frozen=True)

    software: str
    started: str
    device: str
    device_description: str
    settings: dict[str, Any]
    mask: str | None
    preset: str | None = None
    preset_digest: str | None = None
    images: str | None
    read_as: ReadAs | None = None
    voxel_size: tuple[float, ...] | None
    affine: tuple[tuple[float, ...], ...] | None = None
    channels: tuple[str, ...] = ()
    interval_s: float | None
    length_unit: Literal["um", "pixel"]
    time_unit: Literal["s", "frame"] = "frame"
    shape: tuple[int, ...] | None = None
    state: State = "running"
    reason: str | None = None
    skipped: int = 0
    stage_seconds: dict[str, float] = {}
