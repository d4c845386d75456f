import dataclasses

import numpy as np
import pytest

from livelineage.store import RunInfo, RunWriter
from livelineage.tracker import NUCLEUS, Estimates, FinalFrame, FrameResult

INFO = RunInfo(
    software="livelineage 0.1.0",
    started="2027-01-01T00:00:00+00:00",
    device="cpu",
    device_description="CPU",
    settings={"window": {"lag": 0}},
    mask=None,
    images=None,
    voxel_size=(2, 0.5, 0.5),
    interval_s=30,
    length_unit="um",
    time_unit="s",
    shape=(10, 200, 200),
)


@pytest.fixture(scope="session")
def write_run():
    """Stores frames given as lists of (id, parent_id, y, x, confidence), with optional columns."""

    def write(folder, frames, finish=True, extra=(), **info):
        writer, tracks = RunWriter(folder, INFO.model_copy(update=info), None), {}
        estimates = Estimates(*[3] * len(dataclasses.fields(Estimates)))
        for t, rows in enumerate(frames):
            nuclei = np.zeros(len(rows), [*NUCLEUS.descr, *extra])
            nuclei[["id", "parent_id", "y", "x", "confidence", *dict(extra)]] = rows
            nuclei[["t", "z", "z_voxel", "radius", "axial_radius"]] = (t, 8, 4, 3, 3)
            nuclei["y_voxel"], nuclei["x_voxel"] = 2 * nuclei["y"], 2 * nuclei["x"]
            family = np.bincount(nuclei["parent_id"] + 1)[nuclei["parent_id"] + 1]
            for (nucleus, parent, *_), size in zip(rows, family, strict=True):
                tracks[nucleus] = tracks[parent] if parent >= 0 and size == 1 else nucleus
            nuclei["track_id"] = [tracks[row[0]] for row in rows]
            nuclei["division_confidence"][(family > 1) & (nuclei["parent_id"] >= 0)] = 0.8
            final = (FinalFrame(t, nuclei, None),)
            result = FrameResult(t, nuclei, None, final, nuclei[:0], np.zeros(0, int), estimates)
            writer.add(0, result, 30.0 * t, (0, 0, 0))
        if not finish:
            return writer
        writer.flush(0, [])
        writer.update(state="finished")
        writer.close()
        return folder

    return write


@pytest.fixture(scope="session")
def crossing():
    """The tracker swapped two cells in frame 2, and took a speck (30, 31) for a nucleus.

    t = 0   0    10
    t = 1   1    11   30
              \\/       |
              /\\       |
    t = 2   2    12   31
    t = 3   3    13
           / \\    |
    t = 4 4   5  14
    """
    return [
        [(0, -1, 20, 20, 1), (10, -1, 20, 40, 1)],
        [(1, 0, 25, 24, 0.999), (11, 10, 25, 36, 0.999), (30, -1, 70, 70, 0.6)],
        [(2, 11, 30, 27, 0.3), (12, 1, 30, 33, 0.4), (31, 30, 70, 71, 0.9)],
        [(3, 2, 35, 24, 0.99), (13, 12, 35, 36, 0.99)],
        [(4, 3, 40, 18, 0.95), (5, 3, 40, 26, 0.95), (14, 13, 40, 40, 0.99)],
    ]
