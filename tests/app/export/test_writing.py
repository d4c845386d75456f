import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage import Run, RunError
from livelineage.export import Format, export, tables, trackmate
from livelineage.export.formats import format_of
from livelineage.export.job import Job
from livelineage.export.regions import Regions
from livelineage.store import FrameRecord
from livelineage.store.masks import read_labels, store_mask


def content(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def execute(run, sql):
    with closing(sqlite3.connect(run.folder / "run.sqlite")) as db:
        db.executescript(sql)


@pytest.mark.parametrize("kind", Format)
def test_an_export_is_replaced_only_when_told_and_only_whole(make_run, tmp_path, kind):
    run, out = make_run(), tmp_path / "out"
    export(run, out / "a", kind)
    good = content(out)
    with pytest.raises(RunError, match="--overwrite"):
        export(run, out / "a", kind)
    execute(run, "UPDATE nuclei SET npy = x'00' WHERE t = 2")
    with pytest.raises(RunError, match="damaged"):
        export(run, out / "a", kind, overwrite=True)
    assert content(out) == good
    execute(run, "DELETE FROM nuclei")  # as in a run's first frames, which are all provisional
    assert export(run, out / "a", kind, overwrite=True) == 0
    assert content(out) != good
    assert content(out).keys() <= good.keys()


def test_expression_needs_a_named_nucleus(make_run, tmp_path):
    with pytest.raises(RunError, match="founders were not found"):
        export(make_run([(0, -1, 0, 0, 4, 10, 10, "")], 1), tmp_path / "CDa.csv")


def test_other_files_are_never_replaced(make_run, tmp_path):
    run, notes = make_run(), []
    (tmp_path / "a.xml").write_text("precious")
    export(run, tmp_path / "a.zip", overwrite=True, notes=notes)
    assert "a.xml" in notes[0]
    zarr.open_group(tmp_path / "image.ome.zarr", mode="w").create_array("0", data=np.ones(3))
    before = content(tmp_path)
    for name, kind, cause in [
        (".", "ctc", "never replaced"),
        ("image.ome.zarr", None, "never replaced"),
        ("a.xml", "geff", "is a file"),
        ("run", "csv", "not a regular file"),
        ("run/edits.sqlite", "csv", "a run's own files"),
        ("run/masks.ome.zarr", None, "a run's own files"),
        ("b.xml", None, r"--format trackmate\|mamut"),
    ]:
        with pytest.raises(RunError, match=cause):
            export(run, tmp_path / name, kind, overwrite=True)
    assert content(tmp_path) == before
    assert format_of(tmp_path / "A.PARQUET") == "parquet"


def test_rows_and_tracks_span_batches(make_run, tmp_path, monkeypatch):
    run = make_run()
    export(run, tmp_path / "whole-mamut.xml")
    for module in (tables, trackmate):
        monkeypatch.setattr(module, "BATCH_ROWS", 2)
    for name in ("mamut.xml", "a.parquet", "a.geff"):
        export(run, tmp_path / name)
    assert (tmp_path / "mamut.xml").read_bytes() == (tmp_path / "whole-mamut.xml").read_bytes()
    assert len(ElementTree.parse(tmp_path / "mamut.xml").findall(".//Edge")) == 5
    ids = run.nuclei()["id"].tolist()
    assert pd.read_parquet(tmp_path / "a.parquet")["id"].tolist() == ids
    assert zarr.open_array(tmp_path / "a.geff/nodes/ids")[:].tolist() == ids


def test_stored_masks_are_exported_with_the_edits(run, tmp_path):
    automatic = Run(run.folder, edits=False)
    for frame in automatic.frames():
        labels = np.zeros(run.info.shape, np.uint32)
        labels[..., 0, : len(frame.nuclei)] = np.arange(len(frame.nuclei)) + 1
        store_mask(run.folder, run.info, frame.t, labels, frame.nuclei["id"])
    notes = []
    export(run, tmp_path / "ctc", "ctc", notes=notes)
    mask = tifffile.imread(tmp_path / "ctc/mask002.tif")
    label = pd.read_csv(tmp_path / "ctc/nuclei.csv").query("t == 2").set_index("id")["label"]
    assert mask.ravel()[:4].tolist() == [label[5], label[7], label.get(6, 0), 0]
    assert (set(np.unique(mask)), notes) == ({0, *label}, [])


def test_a_mask_may_be_written_again(make_run):
    run, ones = make_run(), np.ones((9, 40, 50), np.uint32)
    for t, labels in [(0, ones), (1, ones), (2, ones), (1, 0 * ones)]:
        store_mask(run.folder, run.info, t, labels, np.array([41]))
    first, again, later = (read_labels(run.folder / "masks.ome.zarr", t) for t in range(3))
    assert ((first == 42).all(), again.any(), later) == (True, False, None)


@pytest.mark.parametrize("affine", [None, ((1, 0, 0), (2, 0.5, 0), (0, 0, 0.5))])
def test_every_nucleus_is_drawn_and_only_near_itself(make_run, affine):
    run = make_run(shape=(3, 8, 9), **({"affine": affine, "voxel_size": None} if affine else {}))
    regions, steps = Regions(Job(run, [])), np.array(affine or np.diag([2, 0.5, 0.5]))
    place = st.floats(-2, 10)

    @settings(max_examples=40)
    @given(st.lists(st.tuples(place, place, place, st.floats(0.3, 4)), min_size=1, max_size=12))
    def check(rows):
        nuclei = np.zeros(len(rows), run.nuclei().dtype)
        nuclei[["z_voxel", "y_voxel", "x_voxel", "radius"]] = rows
        image = regions.image(FrameRecord(0, 0, None, (0, 0, 0), {}, nuclei))
        assert set(np.unique(image)) - {0} == set(range(1, len(rows) + 1))
        apart = np.indices(image.shape).reshape(3, -1).T[:, None] - np.array(rows)[:, :3]
        depth = np.linalg.norm(apart @ steps.T, axis=2) / nuclei["radius"]
        deepest = np.where(depth.min(axis=1) <= 1, depth.argmin(axis=1) + 1, 0)
        ranked = np.sort(np.column_stack([depth, np.ones(len(depth))]), axis=1)
        clear = ranked[:, 1] ** 2 - ranked[:, 0] ** 2 > 1e-3
        assert (image.ravel() != deepest)[clear].sum() <= len(rows)  # their centres

    check()
