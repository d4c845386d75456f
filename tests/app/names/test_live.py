from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

from livelineage import Run, rules
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.acquisition.updates import places
from livelineage.classifiers.preset import Preset
from livelineage.config import Config
from livelineage.curated import read_lineage
from livelineage.export import export
from livelineage.recorder import Recorder
from livelineage.rules.evaluator import Evaluator
from livelineage.stream_tracker import StreamTracker

STREAM = StreamInfo(voxel_size=(1.0, 0.6, 0.6), interval_s=90, channels=("red",))


@pytest.fixture(scope="module")
def worm(grow, arrays, device, tmp_path_factory):
    """An embryo from 4 to 15 cells, whose E lineage shines red, tracked into a run."""
    truth, rng, frames = grow(stop=34, turned=False), np.random.default_rng(0), []
    for axis in "zyx":
        truth[axis] += 5 - truth[axis].min()
    shape = ((places(truth).max(axis=0) + 5) / STREAM.voxel_size).astype(int)
    grid = np.moveaxis(np.indices(shape), 0, -1) * STREAM.voxel_size
    for t in range(truth["t"][-1] + 1):
        rows = truth[truth["t"] == t]
        distances, nearest = KDTree(places(rows)).query(grid)
        light = 400 * np.exp(-((distances / 2.2) ** 3))
        red = light * np.isin(rows["name"], ["E", "Ea", "Ep"])[nearest]
        green, red = rng.poisson(100 + np.array([light, red])).astype(np.uint16)
        frames.append(Frame(green, 90.0 * t, channels={"red": red}))
    config = Config(preset=Preset("atlas", {}).with_part("atlas", arrays))
    folder, updates = tmp_path_factory.mktemp("worm") / "run", []
    recorder = Recorder(folder, STREAM, config, device, updates.append)
    for frame in frames:
        recorder.add(frame)
    recorder.close("finished")
    return SimpleNamespace(
        truth=truth, frames=frames, config=config, run=Run(folder), updates=updates
    )


def true_names(worm, nuclei):
    truth = worm.truth[worm.truth["t"] == nuclei["t"][0]]
    return truth["name"][KDTree(places(truth)).query(places(nuclei))[1]].tolist()


def test_provisional_predicted_and_final_nuclei_have_names(worm, tmp_path):
    update = worm.updates[-2]
    newest = update.provisional.nuclei
    assert newest["name"].tolist() == update.predicted["name"].tolist() == true_names(worm, newest)
    assert update.final[0].nuclei["name"].tolist() == true_names(worm, update.final[0].nuclei)
    export(worm.run, tmp_path / "tracks.csv")
    assert (
        read_lineage(tmp_path / "tracks.csv")["name"].tolist() == worm.run.nuclei()["name"].tolist()
    )


def test_a_rule_fires_for_the_named_cell_alone(worm):
    evaluator = Evaluator(rules.Rule(name="gut", when=rules.Division(cells="E"), do=rules.Stop()))
    newest = [update.provisional for update in worm.updates[:-1]]
    [cause] = [cause for frame in newest for cause in evaluator.causes(frame, frame.time_s)]
    assert cause.text.startswith("E, track ")
    assert 0 <= cause.t - worm.truth["t"][worm.truth["name"] == "Ea"][0] <= 2


def test_a_checkpoint_carries_the_names(worm, device):
    first, second = (StreamTracker(STREAM, worm.config, device, nullcontext) for _ in range(2))
    for frame in worm.frames[:9]:
        first.step(frame)
    second.restore(first.checkpoint())
    for frame, update in zip(worm.frames[9:15], worm.updates[9:15], strict=True):
        result = second.step(frame)
        assert result.nuclei.tobytes() == update.provisional.nuclei.tobytes()
        assert result.final[0].nuclei.tobytes() == update.final[0].nuclei.tobytes()
    assert "MS" in result.nuclei["name"]
