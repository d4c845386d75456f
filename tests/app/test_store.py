"""The run format and the CSV, pinned by a small run that is checked in as SQL.

t = 0      1     2
          /      |
t = 1    3       4 (interpolated)
        / \\
t = 2  5   6
"""

import dataclasses
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from livelineage import Run, RunError
from livelineage.acquisition.notes import Incident, Trigger
from livelineage.export import Format, export
from livelineage.picture import draw_tracks
from livelineage.store import RunInfo, RunWriter, Summary
from livelineage.tracker import NUCLEUS, Estimates, FinalFrame, FrameResult

PINNED = Path(__file__).parent / "format-1"
INFO = RunInfo(
    software="livelineage 0.1.0",
    started="2027-01-01T00:00:00+00:00",
    device="cpu",
    device_description="CPU",
    settings={"window": {"lag": 1}},
    mask=None,
    images='it\'s "here"; --',
    voxel_size=(2, 0.5, 0.5),
    interval_s=30,
    length_unit="um",
    time_unit="s",
)
TRIGGER = Trigger(
    number=0,
    rule="mitosis",
    t=1,
    track_id=1,
    cause="it divides",
    time_s=31.5,
    latency_ms=80,
    outcome="done",
    detail="took a stack",
)
INCIDENT = Incident(time_s=30.5, detail="a plane is missing")
COLUMNS = ["id", "parent_id", "t", "y", "x", "track_id", "interpolated", "division_confidence"]
ROWS = [
    (1, -1, 0, 10, 10, 1, False, 0),
    (2, -1, 0, 30, 40, 2, False, 0),
    (3, 1, 1, 10, 20, 1, False, 0),
    (4, 2, 1, 30, 41 + 1 / 3, 2, True, 0),
    (5, 3, 2, 5, 30, 5, False, 0.9),
    (6, 3, 2, 15, 30, 6, False, 0.9),
]


def nuclei_at(t):
    rows = [row for row in ROWS if row[2] == t]
    nuclei = np.zeros(len(rows), NUCLEUS)
    nuclei[COLUMNS] = rows
    nuclei[["z", "z_voxel", "radius", "confidence", "intensity"]] = (4, 2, 3, 0.99, 0.00012345)
    nuclei["y_voxel"], nuclei["x_voxel"] = 2 * nuclei["y"], 2 * nuclei["x"]
    return nuclei


def write_run(folder):
    estimates = Estimates(*[np.float32(0.5)] * len(dataclasses.fields(Estimates)))
    writer = RunWriter(folder, INFO, None)
    for t in range(3):
        final = (FinalFrame(t - 1, nuclei_at(t - 1), None),) if t else ()
        result = FrameResult(t, nuclei_at(t), None, final, nuclei_at(-1), [], estimates)
        writer.add(7, result, 30.0 * t, (0, 0, 0))
    for note in (TRIGGER.model_copy(update={"detail": "replaced later"}), INCIDENT, TRIGGER):
        writer.note(note)
    writer.flush(7, [FinalFrame(2, nuclei_at(2), None)])
    writer.update(state="finished", shape=(4, 80, 100))
    writer.close()
    return Run(folder)


def execute(folder, script):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "run.sqlite")) as db:
        db.executescript(script)


@pytest.fixture(params=["written now", "written in format 1"])
def run(request, tmp_path):
    if request.param == "written now":
        return write_run(tmp_path / "run #1?")
    execute(tmp_path / "run", (PINNED / "run.sql").read_text())
    return Run(tmp_path / "run")


def test_a_run_reads_back(run):
    assert run.info == INFO.model_copy(update={"state": "finished", "shape": (4, 80, 100)})
    assert run.nuclei()[COLUMNS].tolist() == ROWS
    assert run.summary() == Summary(3, 6, 2, 2, linked=4, divisions=1)
    assert (run.triggers(), run.incidents()) == ([TRIGGER], [INCIDENT])
    [last] = run.frames(start=2)
    assert (last.position, last.t, last.time_s, last.estimates["noise"]) == (7, 2, 60, 0.5)


def test_a_run_reads_with_sqlite_and_numpy_alone(run):
    assert [file.name for file in run.folder.iterdir()] == ["run.sqlite"]
    with closing(sqlite3.connect(run.folder / "run.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        [(state,)] = db.execute("SELECT value FROM run WHERE key = 'state'")
        [(blob,)] = db.execute("SELECT npy FROM nuclei WHERE position = 7 AND t = 2")
    assert json.loads(state) == "finished"
    assert np.load(io.BytesIO(blob))["id"].tolist() == [5, 6]


def test_the_csv_is_pinned(run, tmp_path):
    assert export(run, tmp_path / "new/tracks.csv") == 6
    assert (tmp_path / "new/tracks.csv").read_text() == (PINNED / "tracks.csv").read_text()


def test_export_replaces_a_file_only_when_told_and_only_whole(run, tmp_path):
    file = tmp_path / "out/tracks.csv"
    file.parent.mkdir()
    file.write_text("precious")
    with pytest.raises(RunError, match="--overwrite"):
        export(run, file)
    with pytest.raises(RunError, match="--format csv"):
        export(run, file.with_suffix(".xlsx"))
    with pytest.raises(RunError, match="run's own files"):
        export(run, run.folder / "run.sqlite", Format.CSV, overwrite=True)
    execute(run.folder, "UPDATE nuclei SET npy = x'00' WHERE t = 2")
    with pytest.raises(RunError, match=r"frame 2 .* damaged"):
        export(run, file, overwrite=True)
    assert [path.read_text() for path in file.parent.iterdir()] == ["precious"]
    execute(run.folder, "DELETE FROM nuclei")
    assert export(run, file, overwrite=True) == 0
    assert file.read_text().startswith("id,parent_id,t,z,y,x,track_id,confidence,time_s,position,")


def test_what_cannot_be_read_says_why(tmp_path):
    with pytest.raises(RunError, match="not a run"):
        Run(tmp_path)
    execute(write_run(tmp_path).folder, "PRAGMA user_version = 2")
    with pytest.raises(RunError, match="upgrade"):
        Run(tmp_path)
    (tmp_path / "run.sqlite").write_text("not a database")
    with pytest.raises(RunError, match="cannot read"):
        Run(tmp_path)


def test_the_picture_puts_marks_where_the_nuclei_are(tmp_path):
    image = np.full((4, 80, 100), np.nan)
    picture = np.asarray(Image.open(draw_tracks(write_run(tmp_path), image, 2)).convert("RGB"), int)

    def colour_at(y, x):  # the 50 µm of the image span 1200 pixels
        return picture[round(24 * (y + 0.25)), round(24 * (x + 0.25))]

    assert colour_at(10, 20).tolist() == [255, 255, 255]  # the division
    assert np.ptp(colour_at(10, 15)) > 100  # the mother's trail
    assert not colour_at(20, 15).any()
