import dataclasses

import numpy as np
import pytest

from livelineage.store import Run, RunInfo, RunWriter
from livelineage.tracker.results import NUCLEUS, Estimates, FinalFrame, FrameResult


class Sketch:
    """A lineage that is drawn track by track."""

    def __init__(self, **extra_fields):
        self.dtype = np.dtype([*NUCLEUS.descr, *extra_fields.items()])
        self.parts, self.count = [], 0

    def track(self, start, places, parent=-1, **fields):
        """Add nuclei at `places` (z, y, x) from frame `start` on, and return the last one's id."""
        rows = np.zeros(len(places), self.dtype)
        rows["id"] = 100 + self.count + np.arange(len(rows))
        rows["parent_id"] = [parent, *rows["id"][:-1]]
        rows["t"], rows["track_id"] = start + np.arange(len(rows)), rows["id"][0]
        rows["z"], rows["y"], rows["x"] = np.transpose(places)
        for name, value in ({"radius": 3, "confidence": 1} | fields).items():
            rows[name] = value
        self.parts.append(rows)
        self.count += len(rows)
        return int(rows["id"][-1])

    def still(self, frames, x, parent=-1, **fields):
        """A track that rests at `x` during a range of frames."""
        return self.track(frames[0], [(0, 0, x)] * len(frames), parent, **fields)

    @property
    def rows(self):
        rows = np.concatenate(self.parts)
        return rows[np.argsort(rows["t"], kind="stable")]


@pytest.fixture(scope="session")
def sketch():
    return Sketch


@pytest.fixture
def store(tmp_path):
    """Writes rows as a run, and opens it."""

    def write(rows, name="run", notes=(), **info):
        defaults = {
            "software": "test",
            "started": "2026-01-02T03:04:05+00:00",
            "device": "cpu",
            "device_description": "CPU",
            "settings": {},
            "mask": None,
            "images": None,
            "voxel_size": (1, 1, 1),
            "interval_s": 60,
            "length_unit": "um",
            "time_unit": "s",
            "state": "finished",
        }
        info = RunInfo(**(defaults | info))
        writer = RunWriter(tmp_path / name, info, None)
        estimates = Estimates(*[0] * len(dataclasses.fields(Estimates)))
        for t in range(rows["t"].max(initial=-1) + 1):
            nuclei = rows[rows["t"] == t]
            channels = np.zeros((len(nuclei), 0))
            final = (FinalFrame(t, nuclei, channels),)
            result = FrameResult(t, nuclei, channels, final, nuclei[:0], np.empty(0), estimates)
            writer.add(0, result, info.interval_s and t * info.interval_s, (0, 0, 0))
        for note in notes:
            writer.note(note)
        if info.state != "running":
            writer.flush(0, [])
        writer.close()
        return Run(tmp_path / name)

    return write
