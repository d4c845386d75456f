import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from livelineage.analysis import Forest, measure
from livelineage.analysis.sigmoid import internalisation
from livelineage.analysis.surface import even_directions
from livelineage.curation import Editor
from livelineage.errors import RunError

CENTRE = np.array([100.0, 100, 100])


def shell(lineage, frames, count=400, radius=50):
    """Resting nuclei all over a sphere."""
    for point in even_directions(count):
        lineage.track(0, [CENTRE + radius * point] * frames)


def sheet(lineage, frames, z):
    """Resting nuclei that fill a view of 101 × 101."""
    for y in range(0, 101, 5):
        for x in range(0, 101, 5):
            lineage.track(0, [(z(y, x), y, x)] * frames)


def row(measures, last_id):
    forest = measures.forest
    [track] = forest.tracks[forest.ids == last_id]
    return {name: values[track] for name, values in measures.table.items()}


def test_times_paths_and_descent(sketch, store):
    lineage = sketch(name="U8", intensity_gfp="f8")
    mother = lineage.track(0, [(0, 0, 0), (0, 3, 4), (0, 0, 0)], name="AB", intensity_gfp=[1, 2, 6])
    first = lineage.still(range(3, 7), -5, mother, name="ABa", intensity_gfp=[np.nan, 4, 4, 4])
    second = lineage.still(range(3, 5), 5, mother, name="ABp", confidence=[0.4, 1])
    last = [lineage.still(range(7, 9), x, first) for x in (-9, -2)][-1]
    measures = measure(store(lineage.rows, channels=("gfp",)))
    wanted = {
        mother: {"name": "AB", "fate": "divides", "division_time": 180, "division_interval": np.nan}
        | {"path_length": 10, "displacement": 0, "speed": 10 / 120, "mean_intensity_gfp": 3},
        first: {"division_time": 420, "division_interval": 240, "parent_track_id": 100}
        | {"path_length": 0, "mean_intensity_gfp": 4},
        second: {"fate": "ends", "division_time": np.nan, "lowest_confidence": 0.4},
        last: {"fate": "continues", "generation": 2, "root_track_id": 100, "start_t": 7},
    }
    for nucleus, features in wanted.items():
        found = row(measures, nucleus)
        assert {key: found[key] for key in features} == pytest.approx(features, nan_ok=True)


def test_a_cell_that_sinks_into_a_sphere_has_its_time_and_depth(sketch, store):
    lineage, t = sketch(), np.arange(30)
    shell(lineage, 30)
    lineage.track(0, [(100, 100, 190)] * 30)  # a speck outside must not raise the surface
    profiles = {"sinks": 20 * expit((t - 12.5) / 2), "drifts": 0.7 * t, "dips": 3 * expit(t - 15)}
    profiles["still sinks"] = 20 * expit(t - 26)
    axes = [*np.eye(3), (-1, 0, 0)]
    ids = {
        name: lineage.track(0, CENTRE + np.outer(50 - depth, axis))
        for (name, depth), axis in zip(profiles.items(), axes, strict=True)
    }
    measures = measure(store(lineage.rows))
    found = row(measures, ids["sinks"])
    assert found["internalisation_time"] == pytest.approx(12.5 * 60, abs=10)
    assert (found["start_depth"], found["final_depth"]) == pytest.approx((0, 20), abs=0.5)
    assert np.isfinite(measures.table["internalisation_time"]).sum() == 1


@settings(max_examples=20)
@given(middle=st.floats(20, 40), width=st.floats(0.3, 5), rise=st.floats(10, 40))
def test_sigmoids_are_recovered_from_noise(sketch, middle, width, rise):
    lineage, t = sketch(), np.arange(60)
    lineage.still(range(60), 0)
    depths = 2 + rise * expit((t - middle) / width) + np.random.default_rng(0).normal(0, 0.4, 60)
    [time], [final] = internalisation(Forest.of(lineage.rows), depths)
    assert (time, final) == pytest.approx((middle, 2 + rise), abs=0.7)


@pytest.mark.parametrize(("eta", "psi"), [(20, 0), (45, 90), (70, 200), (30, 315)])
def test_division_angles_are_taken_from_the_surface_and_the_head(sketch, store, eta, psi):
    """Seen from low z, +x is to the right and -y is up."""
    lineage, (e, p) = sketch(), np.radians([eta, psi])
    sheet(lineage, 2, lambda y, x: 10)
    axis = np.array([-np.cos(e), -np.sin(e) * np.sin(p), np.sin(e) * np.cos(p)])
    mother = lineage.track(0, [place := np.array([22, 48, 52])])
    for sign in (1, -1) if psi < 180 else (-1, 1):
        lineage.track(1, [place + 4 * sign * axis], mother)
    run = store(lineage.rows, shape=(40, 101, 101))
    found = row(measure(run, surface="low-z", anterior=(0.5, 0, 2)), mother)
    features = found["division_eta"], found["division_psi"], found["depth_at_division"]
    assert features == pytest.approx((eta, psi, 12), abs=0.01)


def test_a_mother_on_a_corner_of_the_hull_has_the_normal_between_its_faces(sketch, store):
    lineage = sketch()
    for corner in (*np.eye(3), *-np.eye(3)):
        mother = lineage.track(0, [place := CENTRE + 10 * corner])
    for sign in (1, -1):
        lineage.track(1, [place + sign * 3 * corner], mother)
    assert row(measure(store(lineage.rows)), mother)["division_eta"] == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(("sign", "side"), [(1, "low-z"), (-1, "high-z")])
def test_a_patch_of_tissue_has_its_outside_where_it_bulges(sketch, store, sign, side):
    lineage = sketch()
    sheet(lineage, 1, lambda y, x: 30 + sign * ((y - 50) ** 2 + (x - 50) ** 2) / 600)
    deep, rim = (lineage.track(0, [(30 + sign * 14, 50, x)]) for x in (50, 99))
    measures = measure(store(lineage.rows, shape=(60, 101, 101)))
    assert measures.surface == side
    assert row(measures, deep)["end_depth"] == pytest.approx(14, abs=0.1)
    assert row(measures, rim)["end_depth"] == pytest.approx(10, abs=0.3)


def test_a_flat_patch_has_no_depths_until_its_outside_is_named(sketch, store):
    lineage = sketch()
    sheet(lineage, 1, lambda y, x: 20 + (x + y) % 2)
    measures = measure(store(lineage.rows, shape=(60, 101, 101)))
    assert measures.surface is None
    assert np.isnan(measures.depths).all()


def test_where_the_image_cuts_the_specimen_is_no_surface(sketch, store):
    lineage = sketch()
    shell(lineage, 1, count=3000)
    middle = lineage.track(0, [CENTRE - (5, 0, 0)])
    rows = lineage.rows[lineage.rows["z"] <= 100]
    found = row(measure(store(rows, shape=(101, 200, 200))), middle)
    assert found["end_depth"] == pytest.approx(45, abs=1)


def test_a_colony_in_2d_without_units(sketch, store):
    lineage = sketch()
    for turn in np.linspace(0, 2 * np.pi, 60, endpoint=False):
        lineage.track(0, [(0, 100 + 30 * np.sin(turn), 100 + 60 * np.cos(turn))] * 2)
    mother = lineage.track(0, [(0, 80, 100)])
    for sign in (1, -1):
        lineage.track(1, [(0, 80 - 2 * sign, 100 + 2 * sign * 3**0.5)], mother)
    plain = {"voxel_size": None, "interval_s": None, "length_unit": "pixel", "time_unit": "frame"}
    found = row(measure(store(lineage.rows, shape=(200, 200), **plain)), mother)
    assert (found["division_time"], found["division_psi"]) == pytest.approx((1, 30), abs=0.1)
    assert found["depth_at_division"] == pytest.approx(10, abs=0.1)
    assert found["division_eta"] == pytest.approx(60, abs=2)


def test_edits_are_measured(sketch, store):
    lineage = sketch()
    mother = lineage.still(range(3), 0)
    lineage.still(range(3, 5), -4, mother)
    orphan = lineage.still([3], 4)
    run = store(lineage.rows)
    assert "divides" not in measure(run).table["fate"]
    Editor(run.folder).relink(3, orphan, mother, sister=True)
    assert row(measure(run), mother)["division_time"] == 180
    with pytest.raises(RunError, match="anterior direction"):
        measure(run, anterior=(1, 0, 0))
