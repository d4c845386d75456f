import numpy as np
import pytest

from livelineage import Run
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.config import Config
from livelineage.recorder import Recorder
from livelineage.refinement.bridges import LONGEST, find_bridges
from livelineage.refinement.mending import mend
from livelineage.store.writer import rewrite_nuclei
from livelineage.tracker import NUCLEUS

HOSTS = [(0, 0), (0, 10), (10, 0), (10, 10)]


def drifting(gone, place, back=None, frames=50):
    """Four nuclei that drift along x, and a fifth that is missing in some frames."""
    result = []
    for t in range(frames):
        fifth = [] if t in gone else [back if back and t > gone[-1] else place]
        rows = np.zeros(4 + len(fifth), NUCLEUS)
        rows["y"], rows["x"] = np.add([*HOSTS, *fifth], (0, t)).T
        rows["id"], rows["t"], rows["radius"] = 10 * t + np.arange(len(rows)), t, 2
        rows["parent_id"] = np.where(t, rows["id"] - 10, -1)
        rows["parent_id"][4:] = -1 if t - 1 in gone else rows["parent_id"][4:]
        result.append(rows)
    return result


def test_a_nucleus_that_was_hidden_by_another_is_carried_with_the_tissue():
    [bridge] = find_bridges(drifting(range(5, 25), (0, 2), back=(1, 2)))
    assert (bridge.end["id"], bridge.start["id"]) == (44, 254)
    np.testing.assert_allclose(bridge.path[:, 2], 2 + np.arange(5, 25))
    np.testing.assert_allclose(bridge.path[:, 1], np.arange(1, 21) / 21)


@pytest.mark.parametrize(
    "frames",
    [
        drifting(range(5, 25), (5, 5)),
        drifting(range(5, 25), (0, 2), back=(10, 8)),
        drifting(range(5, 7 + LONGEST), (0, 2)),
        [np.zeros(0, NUCLEUS)] * 3,
    ],
    ids=["in the open", "elsewhere", "too late", "empty"],
)
def test_other_tracks_are_left_apart(frames):
    assert not find_bridges(frames)


def test_a_mended_run_has_whole_tracks_and_counts(movie, device, tmp_path):
    stream = StreamInfo(voxel_size=movie.voxel_size, channels=("red",))
    recorder = Recorder(tmp_path / "run", stream, Config(), device)
    for image in movie.images:
        recorder.add(Frame(image, channels={"red": image}))
    recorder.close("finished")
    run = Run(tmp_path / "run")
    whole, summary = run.nuclei(), run.summary()

    def broken(frames):
        for t, nuclei in enumerate(frames):
            nuclei, own = nuclei.copy(), nuclei["track_id"] == 0
            nuclei["parent_id"][own & (t == 5)] = -1
            nuclei["track_id"][own & (t >= 5)] = 999
            yield nuclei[~(own & (t in (3, 4)))]

    rewrite_nuclei(run.folder, broken)
    assert run.summary().nuclei == summary.nuclei - 2
    assert mend(run, None) == 1
    assert run.summary() == summary
    track, wanted = (rows[rows["track_id"] == 0] for rows in (run.nuclei(), whole))
    assert track["parent_id"][1:].tolist() == track["id"][:-1].tolist()
    np.testing.assert_allclose(track["x_voxel"], wanted["x_voxel"], atol=0.5)
    assert np.flatnonzero(track["interpolated"]).tolist() == [3, 4]
    assert np.isnan(track["intensity_red"]).tolist() == track["interpolated"].tolist()
