import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage.curated import read_lineage
from livelineage.naming import Namer, fit_atlas, name_lineage
from livelineage.tracker import NUCLEUS


def right_at_last(lineage, arrays, lag=2):
    names = name_lineage(lineage, arrays, lag)["name"]
    return (names == lineage["name"])[lineage["t"] == lineage["t"][-1]].mean()


def rows_named(lineage, name):
    return np.flatnonzero(lineage["name"] == name)


@pytest.mark.parametrize(
    "how",
    [
        {"seed": 1},
        {"seed": 2, "hand": -1},
        {"seed": 3, "roll": 0.08},
        {"seed": 4, "start": -22},
        {"seed": 5, "start": 27},
        {"seed": 6, "step": 4},
        {"seed": 7, "step": 0.4, "stop": 42},
        {"seed": 8, "arrested": "MS", "stop": 80},
    ],
    ids=str,
)
def test_an_embryo_is_named_however_it_lies_and_is_imaged(grow, arrays, how):
    lineage = grow(**how)
    named = name_lineage(lineage, arrays, 2)
    last = lineage["t"] == lineage["t"][-1]
    assert (named["name"] == lineage["name"])[last].all()
    assert named["name_confidence"][last].min() > 0.5
    assert ((named["name"] != lineage["name"]) & (named["name"] != "")).mean() < 0.02


def test_names_survive_the_trackers_errors(grow, arrays):
    lineage = grow(stop=75)
    lost = rows_named(lineage, "ABpl")[3:6]  # a track breaks for three frames
    lineage["parent_id"][rows_named(lineage, "MSp")[0]] = -1  # a division is missed
    lineage["confidence"][rows_named(lineage, "MSa")[0]] = 0.9
    swapped = [rows_named(lineage, name)[4] for name in ("ABala", "ABara")]
    swapped[1] = np.flatnonzero(
        (lineage["name"] == "ABara") & (lineage["t"] == lineage["t"][swapped[0]])
    )[0]
    lineage["parent_id"][swapped], lineage["confidence"][swapped] = (
        lineage["parent_id"][swapped[::-1]],
        0.7,
    )
    debris = lineage[rows_named(lineage, "C")[4:7]]  # a false division
    debris["id"] += 500
    debris["parent_id"][1:] += 500
    debris["x"] += 4
    debris["name"], debris["confidence"][0] = "", 0.7
    lineage["division_confidence"][rows_named(lineage, "C")[4]] = debris["division_confidence"] = (
        0.7
    )
    lineage = np.concatenate([np.delete(lineage, lost), debris])
    assert right_at_last(lineage[np.argsort(lineage["t"], kind="stable")], arrays) == 1


def test_names_return_after_a_blank_frame_and_a_jump(grow, arrays):
    lineage = grow()
    lineage["x"][lineage["t"] > 30] += 25
    assert right_at_last(lineage[lineage["t"] != 30], arrays) == 1


@pytest.mark.parametrize("count", [0, 500, 3000])
def test_a_blank_frame_or_a_burst_of_debris_is_ridden_out(grow, arrays, count):
    lineage, namer, rng = grow(start=48, stop=102, step=3), Namer(arrays), np.random.default_rng(0)
    for t in range(lineage["t"][-1] + 1):
        truth = lineage[lineage["t"] == t]
        if t == 12:
            truth = np.resize(truth, count)
            truth["id"], truth["parent_id"] = 10**6 + np.arange(count), -1
            truth["z"], truth["y"], truth["x"] = rng.uniform(-30, 30, (3, count))
        nuclei = np.zeros(len(truth), [*NUCLEUS.descr, *namer.fields])
        for key in ("id", "parent_id", "z", "y", "x", "confidence", "division_confidence"):
            nuclei[key] = truth[key]
        namer.step(nuclei, [nuclei], 180.0 * t)
    assert (nuclei["name"] == truth["name"]).mean() > 0.9


def test_polar_bodies_get_no_names(grow, arrays):
    lineage = grow(turned=False)
    front = lineage[lineage["name"] == "ABa"][0]
    bodies = np.repeat(lineage[np.unique(lineage["t"], return_index=True)[1]], 2)
    bodies["id"] = 1000 * bodies["t"] + np.resize([900, 901], len(bodies))
    bodies["parent_id"], bodies["name"] = bodies["id"] - 1000, ""
    for axis, shift in zip("zyx", ([1, -2], [2, -2], [0, 0]), strict=True):
        bodies[axis] = 1.6 * front[axis] + np.resize(shift, len(bodies))
    lineage = np.concatenate([lineage, bodies])
    assert right_at_last(lineage[np.argsort(lineage["t"], kind="stable")], arrays) == 1


@pytest.mark.parametrize(
    ("count", "size"), [(3, 10), (4, 10), (8, 10), (25, 9), (25, 80), (200, 12)]
)
def test_other_specimens_get_no_names(grow, arrays, count, size):
    rng, lineage = np.random.default_rng(count), np.resize(grow(stop=0), (25, count))
    lineage["t"], lineage["id"] = np.arange(25)[:, None], np.arange(25 * count).reshape(25, -1)
    lineage["parent_id"] = lineage["id"] - count
    for axis in "zyx":
        lineage[axis] = rng.normal(0, size, count) + rng.normal(0, 0.3, lineage.shape).cumsum(
            axis=0
        )
    assert not any(name_lineage(lineage.ravel(), arrays, 2)["name"])


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.floats(0, 1), st.integers(0, 4))
def test_no_name_is_given_twice_whatever_the_links(grow, arrays, seed, chaos, lag):
    lineage, rng = grow(seed, start=30, stop=50, step=2), np.random.default_rng(seed)
    hit = rng.random(len(lineage)) < chaos**2
    lineage["parent_id"][hit] = 1000 * (lineage["t"][hit] - 1) + rng.integers(0, 30, hit.sum())
    lineage["confidence"][hit] = rng.choice([0, 0.5, 1], hit.sum())
    lineage["division_confidence"][hit] = rng.choice([0, 0.5, 1], hit.sum())
    named = name_lineage(lineage, arrays, lag)
    shown = named["name"] != ""
    assert len(set(zip(lineage["t"][shown], named["name"][shown], strict=True))) == shown.sum()
    assert ((named["name_confidence"] >= 0) & (named["name_confidence"] <= 1 + 1e-9)).all()


def test_an_atlas_is_fitted_from_embryos_that_lie_anyhow(grow):
    embryos = [grow(1, stop=55), grow(2, stop=55, step=1, hand=-1), grow(3, start=20, stop=55)]
    assert right_at_last(grow(4, stop=52), fit_atlas(embryos)) == 1


def test_there_is_no_atlas_without_the_founders(grow):
    unnamed = grow()
    unnamed["name"] = ""
    assert fit_atlas([unnamed]) == fit_atlas([grow(start=30)]) == fit_atlas([]) == {}


def test_a_real_embryo_from_another_microscope(shared_data, arrays):
    file = shared_data / "formats" / "acetree" / "CD20241010_JIM767_25_L3.csv"
    lineage = read_lineage(file, (0.5, 0.087, 0.087))
    assert right_at_last(lineage[lineage["t"] < 100], arrays, 0) > 0.95
