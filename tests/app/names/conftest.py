import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from livelineage.classifiers.preset import load_preset
from livelineage.naming.atlas import Atlas

ROW = [(key, "i8") for key in ("id", "parent_id", "t")] + [("name", "U16")]
ROW += [(key, "f8") for key in ("z", "y", "x", "time_s", "confidence", "division_confidence")]


@pytest.fixture(scope="session")
def preset():
    return load_preset("c-elegans")


@pytest.fixture(scope="session")
def arrays(preset):
    return preset.part("atlas")


@pytest.fixture(scope="session")
def grow(arrays):
    """Makes an embryo like the atlas's, with its own timing, strays and orientation."""
    atlas = Atlas.of(arrays)

    def embryo(seed=0, start=-5, stop=65, step=1.5, hand=1, roll=0.0, arrested=None, turned=True):
        rng, frames, before = np.random.default_rng(seed), [], {}
        ends = atlas.ends + 0.5 * atlas.end_spreads * rng.normal(size=len(atlas.ends))
        if arrested:
            ends[np.strings.startswith(atlas.names, arrested)] = np.inf
        strays = rng.normal(0, 0.4, (len(ends), 3))
        turn = Rotation.random(random_state=seed) if turned else Rotation.identity()
        for t, stage in enumerate(np.arange(start, stop, step)):
            cells = np.flatnonzero((ends > stage) & (ends[atlas.mothers] <= stage))
            points = atlas.at(stage)[cells] + strays[cells] - atlas.at(stage)[0]
            points += (
                1.5 * atlas.axes[cells] * np.exp((ends[atlas.mothers[cells]] - stage) / 6)[:, None]
            )
            points = hand * (turn * Rotation.from_rotvec([0, 0, roll * t])).apply(points)
            rows = np.zeros(len(cells), ROW)
            rows["id"], rows["t"], rows["name"] = (
                1000 * t + np.arange(len(cells)),
                t,
                atlas.names[cells],
            )
            rows["parent_id"] = [before.get(c, before.get(atlas.mothers[c], -1)) for c in cells]
            rows["z"], rows["y"], rows["x"] = points.T
            rows["time_s"], rows["confidence"], rows["division_confidence"] = np.nan, 0.999, 0.99
            before = dict(zip(cells, rows["id"], strict=True))
            frames.append(rng.permutation(rows))
        return np.concatenate(frames)

    return embryo
