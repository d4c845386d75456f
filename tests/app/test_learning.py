"""`livelineage train` and `livelineage refine`."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile

from livelineage import Run, Sender
from livelineage.acquisition.notes import GAP, Incident
from livelineage.acquisition.readers import InputError
from livelineage.acquisition.simulation import demo_movie
from livelineage.analysis import evaluate
from livelineage.classifiers.organism import Organism
from livelineage.classifiers.preset import load_preset
from livelineage.curated import read_lineage
from livelineage.curation import Editor
from livelineage.images import ImageSource, RunImages
from livelineage.previews.album import PREVIEWS
from livelineage.training.sources import read_source

SCALE = ("--voxel-size", 1, 0.67, 0.67, "--axes", "TYX")


@pytest.fixture(scope="module")
def cultures(tmp_path_factory):
    """Two 2D movies, each with its true lineage."""
    folder, made = tmp_path_factory.mktemp("cultures"), []
    for seed in (1, 2):
        images, truth = zip(*demo_movie(seed, 30, flat=True), strict=True)
        made.append(SimpleNamespace(images=folder / f"{seed}.tif", table=folder / f"{seed}.csv"))
        tifffile.imwrite(made[-1].images, np.stack(images), photometric="minisblack")
        pd.DataFrame(np.concatenate(truth)).to_csv(made[-1].table, index=False)
    return made


def errors(run, culture):
    return evaluate(Run(run), read_lineage(culture.table), challenge=False).errors_per_1000


@pytest.mark.parametrize("imaged", [False, True])
def test_a_preset_from_one_culture_tracks_another(cli, cultures, tmp_path, device, imaged):
    known, new = cultures
    images = ("--images", known.images, *SCALE) if imaged else ()
    assert "Wrote own.npz" in cli("train", known.table, *images, "--out", "own.npz", "--clips", 3)
    organism = Organism.of(load_preset(tmp_path / "own.npz"))
    assert len(organism.weighers) == 5
    assert (organism.models is not None) == imaged
    cli("track", new.images, *SCALE, "--out", "run", "--preset", "own.npz")
    assert Run(tmp_path / "run").info.preset == "own"
    assert errors(tmp_path / "run", new) < 30
    assert {path.name for path in tmp_path.iterdir()} == {"own.npz", "run"}


def test_a_corrected_run_teaches_with_its_edits_and_images(cli, movie, tmp_path, device):
    shutil.copytree(movie.folder, tmp_path / "images")
    cli("track", "images", "--out", "run")
    gone = int(Run(tmp_path / "run").frame(8).nuclei["id"][0])
    Editor(tmp_path / "run").delete(8, gone)
    notes = []
    source = read_source(tmp_path / "run", ImageSource(), None, None, notes)
    assert len(source.lineage) == 35
    assert gone not in source.lineage["id"]
    assert source.lineage["time_s"][-1] == 240
    with source.images() as images:
        np.testing.assert_array_equal(images[3].image, movie.images[3])
    shutil.rmtree(tmp_path / "images")
    assert "without its images" in cli("train", "run", "--out", "own.npz", "--clips", 2)


def test_what_cannot_teach_is_refused_and_nothing_is_replaced(cli, cultures, tmp_path, device):
    known, other = cultures
    (tmp_path / "old.npz").write_bytes(b"precious")
    table = pd.read_csv(known.table)
    table[table["t"] < 3].to_csv(tmp_path / "short.csv", index=False)
    table.assign(y=table["y"] / 3, x=table["x"] / 3).to_csv(tmp_path / "scaled.csv", index=False)
    replacing = ("--out", "old.npz", "--overwrite", "--clips", 2)
    for complaint, arguments in {
        "already exists": (known.table, "--out", "old.npz"),
        "ends in .npz": (known.table, "--out", known.table, "--overwrite"),
        "but 1 --images": (known.table, other.table, "--images", known.images, *replacing),
        "training needs 5": ("short.csv", *replacing),
        "do not fit their images": ("scaled.csv", "--images", known.images, *SCALE, *replacing),
    }.items():
        assert complaint in cli("train", *arguments, status=1)
    assert (tmp_path / "old.npz").read_bytes() == b"precious"


def test_refining_keeps_the_original_and_its_setup(cli, movie, tmp_path, device):
    (tmp_path / "settings.toml").write_text("[crop]\ny = [0, 18]\n")
    setup = ("--config", "settings.toml", "--preset", "c-elegans", "--masks")
    cli("track", movie.folder, "--out", "run", *setup)
    before = (tmp_path / "run" / "run.sqlite").read_bytes()
    assert "run-refined" in cli("refine", "run")
    assert (tmp_path / "run" / "run.sqlite").read_bytes() == before
    refined = Run(tmp_path / "run-refined")
    assert (refined.info.preset, refined.info.settings["window"]["lag"]) == ("c-elegans", 20)
    assert (refined.summary().nuclei, refined.summary().linked) == (18, 16)
    assert (refined.folder / "masks.ome.zarr").is_dir()
    assert "lies outside it" in cli("refine", "run", "--out", "run", status=1)
    assert "already" in cli("refine", "run", status=1)


def test_a_stack_that_a_stopped_acquisition_left_untracked_is_passed_over(
    cli, movie, server, tmp_path
):
    tracked = [0, 1, 2, 4, 5, 6, 7, 8]
    with Sender(server.endpoint, name="live", voxel_size=movie.voxel_size) as sender:
        sender.note(Incident(time_s=3, detail=f"{GAP} the acquisition was down"))
        for t in tracked:
            sender.send(movie.images[t], time_s=t)
            sender.wait()
    cli("refine", "runs/live", "--images", movie.folder, "--out", "again")
    live, again = Run(tmp_path / "runs" / "live"), Run(tmp_path / "again")
    np.testing.assert_allclose(again.nuclei()["x"], live.nuclei()["x"], atol=1e-3)
    with RunImages(live, ImageSource([str(movie.folder)])) as images:
        np.testing.assert_array_equal(
            [images[t].image for t in range(8)], np.take(movie.images, tracked, 0)
        )
        (live.folder / PREVIEWS).unlink()
        with pytest.raises(InputError, match="no preview"):
            images[5]


def test_a_live_run_is_refined_with_its_times_and_stage_moves(cli, movie, server, tmp_path):
    images = [np.roll(image, 10 * (t > 4), axis=2) for t, image in enumerate(movie.images)]
    with Sender(server.endpoint, name="live", voxel_size=movie.voxel_size) as sender:
        for t, image in enumerate(images):
            sender.send(image, time_s=t**1.1, offset_um=(0, 0, -5 * (t > 4)))
    stacks = np.stack([np.zeros_like(images), images], 2)  # the nuclei are the second channel
    tifffile.imwrite(tmp_path / "saved.tif", stacks, imagej=True, metadata={"axes": "TZCYX"})
    assert "does not say where" in cli("refine", "runs/live", status=1)
    assert "not the one" in cli("refine", "runs/live", "--images", movie.folder, status=1)
    cli("refine", "runs/live", "--images", "saved.tif", "--out", "again")
    live, again = Run(tmp_path / "runs" / "live"), Run(tmp_path / "again")
    assert [each.time_s for each in again.timeline()] == [t**1.1 for t in range(9)]
    np.testing.assert_allclose(again.nuclei()["x"], live.nuclei()["x"], atol=0.1)
    assert again.summary() == live.summary()
