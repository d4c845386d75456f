from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

from livelineage import Run, RunError, rules
from livelineage.acquisition.stream import Frame, StreamInfo
from livelineage.acquisition.updates import places
from livelineage.classifiers.preset import Preset
from livelineage.config import Config
from livelineage.curated import read_lineage
from livelineage.export import export
from livelineage.export.expression import name_ancestors
from livelineage.expression import Losses
from livelineage.recorder import Recorder
from livelineage.rules.evaluator import Evaluator
from livelineage.stream_tracker import StreamTracker
from livelineage.tracker import NUCLEUS

STREAM = StreamInfo(voxel_size=(1.2, 0.8, 0.8), interval_s=90, channels=("red",))


@pytest.fixture(scope="module")
def worm(grow, arrays, device, tmp_path_factory):
    """An embryo from 6 to 15 cells, whose E lineage shines red, tracked into a run."""
    truth, rng, frames = grow(start=2, stop=36, turned=False), np.random.default_rng(0), []
    for axis in "zyx":
        truth[axis] += 5 - truth[axis].min()
    shape = ((places(truth).max(axis=0) + 5) / STREAM.voxel_size).astype(int)
    grid = np.moveaxis(np.indices(shape), 0, -1) * STREAM.voxel_size
    for t in range(truth["t"][-1] + 1):
        rows = truth[truth["t"] == t]
        distances, nearest = KDTree(places(rows)).query(grid)
        light = 400 * np.exp(-((distances / 3) ** 3))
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


def test_expression_is_exported_by_name_from_the_first_frame(worm, tmp_path):
    count = export(worm.run, tmp_path / "CDworm.csv")
    assert (tmp_path / "CDworm.csv").read_text().splitlines()[1].startswith("ABal:1,ABal,1,")
    table = read_lineage(tmp_path / "CDworm.csv", STREAM.voxel_size)
    assert len(table) == count
    for t in (0, table["t"][-1]):
        rows = table[table["t"] == t]
        assert rows["name"].tolist() == true_names(worm, rows)
    gut = np.isin(table["name"], ["E", "Ea", "Ep"])
    assert np.corrcoef(gut, table["expression"])[0, 1] > 0.95


def test_a_run_without_names_has_no_expression_table(worm, device, tmp_path):
    recorder = Recorder(tmp_path / "run", STREAM, Config(), device)
    recorder.add(worm.frames[0])
    recorder.close("finished")
    with pytest.raises(RunError, match="--preset"):
        export(Run(tmp_path / "run"), tmp_path / "CD31.csv", "cd")
    export(Run(tmp_path / "run"), tmp_path / "CD31.csv")
    assert (tmp_path / "CD31.csv").read_text().startswith("id,parent_id,")


def test_dimming_with_depth_is_taken_out():
    rng, nuclei = (
        np.random.default_rng(0),
        np.zeros(2000, [*NUCLEUS.descr, ("intensity_red", "f8")]),
    )
    nuclei["z"], nuclei["radius"] = rng.uniform(0, 30, 2000), 2
    nuclei["intensity_red"] = 50 * np.exp(-nuclei["z"] / 25)
    nuclei["intensity"] = nuclei["intensity_red"] * rng.lognormal(1, 0.2, 2000)
    levels = Losses.of(np.split(nuclei, 20)).expression(nuclei, "red")
    assert levels == pytest.approx(50 * np.exp(-15 / 25), rel=0.05)
    assert Losses.of([]) == Losses(0, 0)


def test_ancestors_are_named_along_short_links():
    before, after = (np.zeros(count, [*NUCLEUS.descr, ("name", "U9")]) for count in (3, 4))
    before["id"], before["radius"] = [1, 2, 3], 3
    after["parent_id"], after["x"] = [1, 1, 2, 3], [2, -2, 1, 30]
    after["name"] = ["MS", "E", "P2", "ABal"]
    name_ancestors(before, after)
    assert before["name"].tolist() == ["EMS", "P2", ""]
