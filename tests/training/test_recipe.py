import subprocess
import sys

import numpy as np

from livelineage.acquisition.simulation import TRUTH, demo_movie
from livelineage.classifiers.store import Models, shipped_models
from livelineage.tracker import Tracker
from livelineage.training.episodes import Recording, play
from livelineage.training.labels import Lineage


def test_the_lineage_knows_sisters_ages_and_waits():
    """0 - 1 - 2 - 4, and 1 - 3 - 5."""
    truth = np.zeros(6, TRUTH)
    truth["t"], truth["parent_id"] = [0, 1, 2, 2, 3, 3], [-1, 0, 1, 1, 2, 3]
    lineage = Lineage.of(truth)
    assert lineage.sisters.tolist() == [-1, -1, 3, 2, 5, 4]
    assert lineage.ages[2:].tolist() == [0, 0, 1, 1]
    assert lineage.waits[:2].tolist() == [2, 1]


def test_the_right_answers_of_a_clear_movie_are_its_true_lineage():
    movie = demo_movie(2, 12)
    images, frames = zip(*movie, strict=True)
    truth = np.concatenate(frames)
    lessons = play(Recording(np.stack(images), truth, movie.voxel_size), shipped_models()).lessons
    assert [lesson.picked.sum() for lesson in lessons] == [len(frame) for frame in frames]
    links, divisions = (
        sum(each.right[name].sum() for each in lessons) for name in ("link", "division")
    )
    assert divisions == len(frames[-1]) - len(frames[0]) > 0
    assert links + 2 * divisions == (truth["parent_id"] >= 0).sum()


def test_the_command_trains_models_that_track(tmp_path):
    command = [sys.executable, "-m", "livelineage.training", tmp_path / "models.npz"]
    subprocess.run([*command, "--movies", "12", "--frames", "6"], check=True)
    movie = demo_movie(0, 3)
    tracker = Tracker(movie.voxel_size, device="cpu", models=Models.load(tmp_path / "models.npz"))
    for image, truth in movie:
        nuclei = tracker.step(image).nuclei
        assert abs(len(nuclei) - len(truth)) < 0.2 * len(truth)
    assert (nuclei["parent_id"] >= 0).mean() > 0.8
