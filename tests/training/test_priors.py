"""Priors and the clock, on lineages whose laws are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage.classifiers.priors import DIVISION, link_traits
from livelineage.curated.lineage import assemble
from livelineage.tracker.organism.clock import Clock
from livelineage.training.priors import fit_priors

CYCLE, STEP_UM = 20, 0.5


def radius_at(stage):
    return 4 * 0.99**stage


def colony(seed, pace=1.0, stages=130):
    """Cells that divide every `CYCLE` stages ± 8%, shrink, and walk at random."""
    rng, rows = np.random.default_rng(seed), []
    cells = [(-1, rng.normal(0, 9, 3), CYCLE * rng.random()) for _ in range(4)]
    for t in range(int(stages / pace)):
        stage, later = t * pace, []
        for parent, place, due in cells:
            split = rng.normal(0, 2, 3)
            for side in (split, -split) if stage >= due and t else (0,):
                moved = place + side + rng.normal(0, STEP_UM * pace**0.5, 3)
                rows.append((len(rows), parent, t, *moved, radius_at(stage), 60.0 * t))
                then = due + CYCLE * rng.normal(1, 0.08) if np.ndim(side) else due
                later.append((len(rows) - 1, moved, then))
        cells = later
    keys = ("id", "parent_id", "t", "z", "y", "x", "radius", "time_s")
    return assemble(dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True)))


@pytest.fixture(scope="module")
def priors():
    return fit_priors([colony(seed, pace) for seed, pace in enumerate((0.85, 1, 1, 1.15))])


def test_size_moves_and_lifetimes_are_recovered(priors):
    assert priors.stage_s == pytest.approx(60, rel=0.08)
    for stage in (30, 90):
        radius = np.exp(priors.at(priors.radius.means, stage)[0])
        assert radius == pytest.approx(radius_at(stage), rel=0.08)
    assert priors.at(priors.lifetimes, 60.0)[DIVISION, 0] ** 2 == pytest.approx(CYCLE, rel=0.1)
    for step in (1, 2):
        moves = np.random.default_rng(0).normal(0, STEP_UM * step**0.5, (4000, 3))
        scores = priors.deviations(priors.link, link_traits(moves, np.zeros(4000)), 90, step)
        np.testing.assert_allclose(scores[:, :2].mean(axis=0), 0, atol=0.15)
        np.testing.assert_allclose(scores[:, :2].std(axis=0), 1, atol=0.15)


def test_a_young_cell_is_held_back_and_an_overdue_one_left_alone(priors):
    young, due, overdue = priors.timeliness(80 - np.array([3.0, CYCLE, 3 * CYCLE]), 80, 0.05)[:, 0]
    assert young < -3
    assert due > 0
    assert overdue == pytest.approx(0, abs=0.05)


def test_priors_widen_beyond_the_stages_that_were_seen(priors):
    late, odd = 2 * priors.knots[-1], np.array([[3.0]])
    assert abs(priors.deviations(priors.radius, odd, 60)) > 10
    assert abs(priors.deviations(priors.radius, odd, late)) < 0.01
    assert np.abs(priors.timeliness(np.array([late - 2]), late, 0.05)).max() < 0.01


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("pace", [0.6, 1, 1.5])
def test_the_clock_finds_the_stage_and_the_pace(priors, pace, timed):
    clock, counts = Clock(), np.bincount(colony(9, pace, 105)["t"])[int(20 / pace) :]
    for t, count in enumerate(counts):
        if t:
            clock.advance(priors, 60 if timed else None)
        clock.observe(priors, count, 3)
    assert clock.step == pytest.approx(pace, rel=0.15)
    assert clock.stage == pytest.approx(105, abs=10)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(5, 50), st.booleans(), st.booleans())
def test_any_short_lineage_gives_finite_terms(seed, frames, flat, sized):
    rows = colony(seed, stages=frames)
    rows["z"] *= not flat
    rows["radius"] *= 1 if sized else np.nan
    priors = fit_priors([rows])
    for stage in (0.0, frames / 2, 500.0):
        assert np.isfinite(priors.timeliness(np.array([0, stage]), stage, 0.3)).all()
        assert np.isfinite(priors.deviations(priors.link, np.ones((1, 3)), stage, 2)).all()
        assert np.isfinite(priors.deviations(priors.division, np.ones((1, 5)), stage)).all()
        assert np.isfinite(priors.crowding(np.array([0.1, 2]), stage)).all()
