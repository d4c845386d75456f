"""Masks, watched folders and TGMM's configuration, through the commands."""

import shutil
import signal
import time

import numpy as np
import pytest
import zarr

from livelineage import Run, RunError, load_config
from livelineage.acquisition.readers import InputError, open_movie
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.config import Config
from livelineage.errors import ConfigError
from livelineage.images import RunImages
from livelineage.recorder import Recorder
from livelineage.tracker import Settings


def masks_of(folder):
    """Each nucleus must lie in its own label."""
    masks, nuclei = zarr.open_array(folder / "masks.ome.zarr/0")[:], Run(folder).nuclei()
    voxels = (nuclei[f"{axis}_voxel"].round().astype(int) for axis in "zyx")
    assert masks[(nuclei["t"], *voxels)].tolist() == (nuclei["id"] + 1).tolist()
    assert len(np.unique(masks)) == len(nuclei) + 1 > 1
    return masks


def test_a_watched_folder_is_tracked_stopped_and_resumed(tmp_path, cli, spawn, movie, device):
    def copy(times):
        for t in times:
            shutil.copy(movie.folder / f"t{t}.tif", tmp_path / "grows")

    def newest():
        try:
            return getattr(Run(tmp_path / "run").latest(), "t", None)
        except RunError:
            return None

    (tmp_path / "grows").mkdir()
    with spawn("track", "grows", "--out", "run", "--masks", "--watch") as process:
        for times in (range(3), range(3, 7)):
            copy(times)
            while newest() != times[-1]:
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert len(masks_of(tmp_path / "run")) == 7
    copy(range(7, 9))
    assert "Resuming at frame 7" in cli("track", "grows", "--out", "run", "--masks", "--idle", 1)
    with spawn(
        "serve", "--out", ".", "--listen", "tcp://127.0.0.1:*", "--masks", "--no-page"
    ) as serve:
        endpoint = next(line.split()[-1] for line in serve.stdout if line.startswith("Listening"))
        cli("replay", "grows", "--to", endpoint, "--name", "served", "--idle", 1)
    np.testing.assert_array_equal(masks_of(tmp_path / "run"), masks_of(tmp_path / "served"))
    assert Run(tmp_path / "run").info.state == "finished"
    np.testing.assert_array_equal(RunImages(Run(tmp_path / "run"))[8].image, movie.images[8])


def test_the_masks_of_a_skewed_stack_are_skewed(tmp_path, movie, device):
    stream = StreamInfo(affine=((1.5, 0, 0), (0, 0.5, 0), (0.5, 0, 0.5)))
    recorder = Recorder(tmp_path / "run", stream, Config(masks=True), device)
    for image in movie.images[:3]:
        recorder.add(Frame(np.stack([np.roll(plane, -z, 1) for z, plane in enumerate(image)])))
    recorder.close("finished")
    assert masks_of(tmp_path / "run").shape == (3, *movie.images[0].shape)


CONFIG = """# 5 µm = 10 px
imgFilePattern=TM?????_fused/stack_??
anisotropyZ=4.5
betaPercentageOfN_k=0.5
betaPercentageOfN_k=0.02
regularizePrecisionMatrixConstants_maxExcentricity=16.0
temporalWindowForLogicalRules=6
thrBackgroundDetectorHigh=1.2
deathThrOpticalFlow=-1
minTau=2
misspelt=1
"""


@pytest.fixture
def config(tmp_path, movie):
    for t in (0, 1, 10):
        (tmp_path / f"TM{t:05}_fused").mkdir()
        for name in (f"stack_{t:02}.tif", f"stack_{t:02}_mask.tif", "stack_77.tif"):
            shutil.copy(movie.folder / f"t{min(t, 2)}.tif", tmp_path / f"TM{t:05}_fused" / name)
    return tmp_path / "TGMM_configFile.txt"


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
        CONFIG.replace("=", " = ").replace("??\n", "??.tif \n").encode("utf-8-sig"),
    ],
    ids=["plain", "Windows", "typed"],
)
def test_tgmms_configuration(config, movie, saved):
    config.write_bytes(saved)
    opened, loaded = open_movie(config), load_config(config)
    np.testing.assert_array_equal([frame.image for frame in opened], movie.images[:3])
    assert (opened.info.voxel_size, opened.info.calibrated) == ((2.25, 0.5, 0.5), True)
    assert loaded.settings == Settings(
        mixture={"beta": 0.02, "max_eccentricity": 4},
        window={"lag": 6},
        debris={"enabled": False, "high": 1},
    )
    assert loaded.notes[0].endswith("no effect here: deathThrOpticalFlow, minTau, misspelt.")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("4.5", "4,5", "line 3: anisotropyZ is '4,5'"),
        ("4.5", "0", "more than 0"),
        ("stack", "other", "no TIFF or KLB file matches"),
        ("imgFile", "#", "no imgFilePattern"),
        ("Rules=6", "Rules=60", "temporalWindowForLogicalRules: .* 20"),
    ],
)
def test_a_fault_in_it_is_named(config, old, new, cause):
    config.write_text(CONFIG.replace(old, new), "utf-8")
    with pytest.raises((InputError, ConfigError), match=cause):
        open_movie(config), load_config(config)


def test_toml_that_notepad_named_txt_is_still_toml(tmp_path):
    (tmp_path / "own.toml.txt").write_text("[window]\nlag = 2\n")
    assert load_config(tmp_path / "own.toml.txt").settings.window.lag == 2


def test_tgmms_own_configuration_runs(tmp_path, cli, shared_data, device):
    lines = (shared_data / "drosophila/TGMM_configFile.txt").read_text().splitlines()
    pattern = f"imgFilePattern={shared_data}/drosophila/images/t???"
    lines = [pattern if line.startswith("imgFilePattern") else line for line in lines]
    (tmp_path / "TGMM_configFile.txt").write_text("\n".join(lines), newline="\r\n")
    output = cli("track", "TGMM_configFile.txt", "--out", "run")
    assert "no effect here: debugPathPrefix, backgroundThreshold, persistanceSeg" in output
    run = Run(tmp_path / "run")
    assert (run.info.voxel_size, run.info.length_unit) == ((5, 1, 1), "pixel")
    assert run.info.settings["mixture"]["beta"] == 0.01
    summary = run.summary()
    assert summary.frames == 31
    assert summary.linked > 0.9 * summary.nuclei > 30 * 50
