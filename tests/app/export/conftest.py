"""A run with a division, a birth, an empty frame, names and a channel with an awkward name.

t = 0    0     1
         |     |
t = 1    2     3     4
        / \\          |
t = 2  5   6         7
t = 3  (none)
t = 4  8
"""

import dataclasses

import numpy as np
import pytest

from livelineage import Run
from livelineage.curation import Editor
from livelineage.store import RunInfo, RunWriter
from livelineage.tracker import NUCLEUS, Estimates, FinalFrame, FrameResult

CHANNEL = 'a/b, "µ" <&>'
DTYPE = [*NUCLEUS.descr, (f"intensity_{CHANNEL}", "f8"), ("name", "U24"), ("name_confidence", "f8")]
FIELDS = ["id", "parent_id", "t", "track_id", "z_voxel", "y_voxel", "x_voxel", "name"]
ROWS = [
    (0, -1, 0, 0, 4, 10, 10, "AB"),
    (1, -1, 0, 1, 3, 30, 40, '=1+1,"<&>\n'),
    (3, 1, 1, 1, 3, 30, 42, ""),
    (2, 0, 1, 0, 4, 12, 20, "AB"),
    (4, -1, 1, 4, 5, 32, 10, ""),
    (5, 2, 2, 5, 4, 6, 30, "ABa"),
    (7, 4, 2, 4, 5, 32, 12, ""),
    (6, 2, 2, 6, 4, 18, 30, "ABp"),
    (8, -1, 4, 8, 4, 20, 20, ""),
]


@pytest.fixture
def make_run(tmp_path):
    def make(rows=ROWS, frames=5, shape=(9, 40, 50), **stated):
        stated = {"voxel_size": (2, 0.5, 0.5)[-len(shape) :], "images": None} | stated
        info = RunInfo(
            software="", started="", device="cpu", device_description="", settings={}, mask=None,
            interval_s=30, length_unit="um", time_unit="s", shape=shape, channels=(CHANNEL,),
            **stated,
        )  # fmt: skip
        nuclei = np.zeros(len(rows), DTYPE)
        nuclei[FIELDS] = rows
        nuclei["z_voxel"] *= len(shape) == 3
        for axis, step in zip("zyx", (2, 0.5, 0.5), strict=True):
            nuclei[axis] = step * nuclei[f"{axis}_voxel"]
        nuclei[["radius", "confidence", "intensity"]] = 2.25, 0.75, 120
        nuclei["axial_radius"] = 4.5 * (len(shape) == 3)
        nuclei[f"intensity_{CHANNEL}"] = np.where(nuclei["t"] == 1, np.nan, 7 + nuclei["id"])
        estimates = Estimates(*[0] * len(dataclasses.fields(Estimates)))
        writer = RunWriter(tmp_path / "run", info, None)
        for t in range(frames):
            final = (FinalFrame(t, nuclei[nuclei["t"] == t], None),)
            writer.add(
                0, FrameResult(t, nuclei[:0], None, final, None, [], estimates), 30 * t, (0, 0, 0)
            )
        writer.close()  # its state stays "running"
        return Run(tmp_path / "run")

    return make


@pytest.fixture(params=["3D", "2D", "edited"])
def run(request, make_run):
    run = make_run(shape=(40, 50)) if request.param == "2D" else make_run()
    if request.param == "edited":
        editor = Editor(run.folder)
        editor.delete(2, 6)
        editor.add(2, (6, 15, 21), 3, None)
        assert len(set(run.nuclei()["id"]) - set(range(9))) == 1
    return run


@pytest.fixture
def same_lineage(run):
    """Checks {key: (t, z, y, x)} and links between keys against the run."""

    def check(places, links, columns=("t", "z", "y", "x")):
        nuclei = run.nuclei()
        true = {row["id"]: tuple(round(float(row[c]), 3) for c in columns) for row in nuclei}
        found = {key: tuple(round(float(v), 3) for v in place) for key, place in places.items()}
        assert sorted(found.values()) == sorted(true.values())
        expected = [(true[p], true[i]) for i, p in nuclei[["id", "parent_id"]].tolist() if p >= 0]
        assert sorted((found[a], found[b]) for a, b in links) == sorted(expected)

    return check
