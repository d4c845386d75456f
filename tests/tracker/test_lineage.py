"""Whole movies of the simulated specimen, against their true lineage."""

import io
from dataclasses import replace

import numpy as np
import pytest
from numba.core import event
from scipy.spatial import cKDTree

from livelineage.acquisition.simulation import (
    Biology,
    Clutter,
    Habitat,
    Mishaps,
    Movie,
    Optics,
    demo_movie,
    random_movie,
)
from livelineage.tracker import Settings, Tracker, warm_up
from livelineage.tracker.device.cpu import Cpu

SHEET = Movie(
    Biology(Habitat("sheet", (9, 45, 45), (5, 62, 62)), count=150, cycle=12_000),
    Optics((20, 130, 130), (1.8, 0.7, 0.7)),
    frames=12,
    seed=11,
)


class Outcome:
    def __init__(self, movie, device="cpu", preset=None, **settings):
        tracker = Tracker(
            movie.voxel_size, settings=Settings(**settings), device=device, preset=preset
        )
        images, truth = zip(*movie, strict=True)
        self.results = [tracker.step(image) for image in images]
        final = [frame for result in self.results for frame in result.final] + [*tracker.finish()]
        self.rows, self.truth = np.concatenate([f.nuclei for f in final]), np.concatenate(truth)
        true, found = (
            np.stack([1000.0 * a["t"], a["z"], a["y"], a["x"]], 1) for a in (self.truth, self.rows)
        )
        distance, self.identity = cKDTree(true).query(found)
        self.real = distance < 1.3 * self.truth["radius"][self.identity]
        extent = np.subtract(movie.optics.shape, 1) * movie.optics.voxel_size
        self.inside = ((true[:, 2:] > 4) & (true[:, 2:] < extent[1:] - 4)).all(axis=1)

    def linkage(self, t=None):
        """The share of true links in view that were found."""
        identities = dict(zip(self.rows["id"], self.identity, strict=True))
        links = {
            (identities.get(p), i)
            for p, i in zip(self.rows["parent_id"], self.identity, strict=True)
        }
        parents = self.truth["parent_id"]
        wanted = self.inside & (parents >= 0) & self.inside[parents]
        wanted &= self.truth["t"] == t if t else True
        return np.mean([(parents[i], i) in links for i in np.flatnonzero(wanted)])


def divisions(rows):
    parents, counts = np.unique(rows["parent_id"][rows["parent_id"] >= 0], return_counts=True)
    return parents[counts > 1]


@pytest.fixture(scope="module")
def embryo():
    return Outcome(demo_movie(7, 24))


def test_an_embryo_is_followed_through_its_divisions(embryo):
    assert embryo.linkage() > 0.99
    assert embryo.real.mean() > 0.995
    true = divisions(embryo.truth)
    assert len(true) > 10
    mothers = np.isin(embryo.rows["id"], divisions(embryo.rows))
    assert len(set(embryo.identity[mothers]) ^ set(true)) <= 2
    assert not any(result.estimates.flow_used for result in embryo.results)


def test_rows_form_a_lineage(embryo):
    rows = {row["id"]: row for row in embryo.rows}
    mothers = set(divisions(embryo.rows))
    assert len(rows) == len(embryo.rows)
    for row in embryo.rows:
        parent = rows[row["parent_id"]] if row["parent_id"] >= 0 else None
        assert parent is None or parent["t"] == row["t"] - 1
        starts = parent is None or parent["id"] in mothers
        assert row["track_id"] == (row["id"] if starts else parent["track_id"])
        assert (row["division_confidence"] > 0) == (row["parent_id"] in mothers)
        assert 0 <= row["confidence"] <= 1


def test_mothers_are_announced_before_they_divide(embryo):
    provisional = np.concatenate([result.nuclei for result in embryo.results])
    mothers = np.isin(provisional["id"], divisions(embryo.rows))
    assert np.median(provisional["divides_soon"][mothers]) > 0.7
    assert np.median(provisional["divides_soon"][~mothers]) < 0.02


def test_revisions_lead_from_the_provisional_to_the_final_lineage():
    told, corrections = {}, 0
    for result in Outcome(random_movie(100_001, 14)).results:
        for gone in result.withdrawn:
            del told[gone]
        told |= {
            row["id"]: (row["t"], row["parent_id"]) for row in [*result.revised, *result.nuclei]
        }
        corrections += result.estimates.corrections
        for frame in result.final:
            assert frame.t == result.t - 5
            final = {row["id"]: (frame.t, row["parent_id"]) for row in frame.nuclei}
            assert final == {id_: said for id_, said in told.items() if said[0] == frame.t}
    assert corrections


def test_with_no_lag_every_frame_is_final_at_once():
    outcome = Outcome(demo_movie(1, 8, flat=True), window={"lag": 0})
    assert all([frame.t for frame in result.final] == [result.t] for result in outcome.results)
    assert outcome.linkage() > 0.95


@pytest.mark.parametrize("blanks", [(5,), (4, 5, 6)])
def test_blank_frames_are_bridged_by_interpolated_rows(blanks):
    outcome = Outcome(replace(SHEET, mishaps=Mishaps(blanks=blanks)))
    assert outcome.linkage() > 0.9
    assert outcome.rows["interpolated"][np.isin(outcome.rows["t"], blanks)].all()


def test_optical_flow_carries_tracks_across_a_jump_with_bending(device):
    movie = replace(SHEET, frames=8, mishaps=Mishaps(jumps=(4,), jump_um=17, bend_um=2))
    outcome = Outcome(movie, device)
    assert [result.t for result in outcome.results if result.estimates.flow_used] == [4]
    assert outcome.linkage(4) > 0.95
    assert Outcome(movie, flow={"enabled": False}).linkage(4) < 0.5


def test_debris_is_left_out_and_nuclei_are_not():
    debris = Clutter(granules=70, size=0.9, brightness=0.6, jitter=0.5, flicker=0.35, memory=0.2)
    movie = replace(SHEET, clutter=debris)
    outcome, unfiltered = Outcome(movie), Outcome(movie, debris={"enabled": False})
    assert (~outcome.real).sum() < 0.6 * (~unfiltered.real).sum()
    assert outcome.real.sum() > 0.99 * unfiltered.real.sum()
    assert outcome.linkage() > 0.98


def test_known_stage_moves_need_no_flow_and_leave_positions_alone():
    images = [image for image, _ in replace(SHEET, frames=4)]
    tracker = Tracker(SHEET.voxel_size, device="cpu")
    for image in images[:3]:
        before = tracker.step(image[:, :, :100]).nuclei
    result = tracker.step(images[3][:, :, 30:], offset_um=(0, 0, 21))
    assert not result.estimates.flow_used
    places = dict(zip(before["id"], before["x"], strict=True))
    moves = [row["x"] - places[row["parent_id"]] for row in result.nuclei if row["parent_id"] >= 0]
    assert len(moves) > 0.6 * len(before)
    assert abs(np.median(moves)) < 0.7
    np.testing.assert_allclose(result.nuclei["x"], 21 + 0.7 * result.nuclei["x_voxel"])


def test_the_prediction_follows_a_drift():
    movie = replace(SHEET, frames=6, biology=replace(SHEET.biology, drift=(0, 0, 0.03), flow=0))
    tracker = Tracker(movie.voxel_size, device="cpu")
    assert len(tracker.predict()) == 0
    for t, (image, _) in enumerate(movie):
        now = tracker.step(image, 60.0 * t).nuclei
    assert np.median(tracker.predict(360)["x"] - now["x"]) == pytest.approx(1.8, abs=0.5)
    assert tracker.predict(300).tobytes() == now.tobytes()


@pytest.mark.parametrize("preset", [None, "c-elegans"])
@pytest.mark.parametrize("stop", [0, 1, 7])
def test_a_restored_tracker_goes_on_exactly_as_the_first(stop, preset):
    movie = random_movie(100_002, 11)
    images = [image for image, _ in movie]
    first, second = (
        Tracker(movie.voxel_size, device=Cpu(threads=n), preset=preset) for n in (1, 3)
    )
    for t in range(stop):
        first.step(images[t], t)
    np.savez(file := io.BytesIO(), **first.checkpoint())
    second.restore(np.load(io.BytesIO(file.getvalue())))
    for t in range(stop, len(images)):
        results = [tracker.step(images[t], t) for tracker in (first, second)]
        assert results[0].nuclei.tobytes() == results[1].nuclei.tobytes()
    for one, other in zip(first.finish(), second.finish(), strict=True):
        assert one.nuclei.tobytes() == other.nuclei.tobytes()


@pytest.mark.parametrize("preset", [None, "c-elegans"])
def test_no_frame_waits_for_the_compiler_after_the_warm_up(spots, preset):
    warm_up(Cpu(), preset=preset)
    with event.install_recorder("numba:compiler_lock") as recorder:
        for seed in (100_000, 100_003, 100_005):
            movie = random_movie(seed, 8)
            Outcome(
                replace(movie, mishaps=Mishaps(blanks=(0, 4), jumps=(6,), jump_um=4)), preset=preset
            )
        Tracker(device="cpu", preset=preset).step(spots([(30, 30)]).astype(float))
    assert not recorder.buffer


def test_a_preset_does_not_bend_another_organism_to_its_own(embryo):
    guided = Outcome(demo_movie(7, 24), preset="c-elegans")
    assert guided.linkage() > 0.98
    assert guided.real.mean() > 0.98
    assert len(divisions(guided.rows)) == pytest.approx(len(divisions(embryo.rows)), abs=2)


@pytest.mark.parametrize("movie", [replace(SHEET, frames=6), demo_movie(3, 6)], ids=["2D", "3D"])
def test_looking_ahead_changes_no_result(movie, monkeypatch):
    monkeypatch.setattr("livelineage.tracker.lookahead._WORTH_A_THREAD", 0)
    images = [image for image, _ in movie]
    hints = [images[1], images[2], images[0], images[4][1:], images[5], None]  # two are wrong
    plain, eager = (Tracker(movie.voxel_size, device="cpu") for _ in range(2))
    for t, (image, hint) in enumerate(zip(images, hints, strict=True)):
        wanted = plain.step(image, offset_um=(0, t, 0)).nuclei
        assert (
            eager.step(image, offset_um=(0, t, 0), upcoming=hint).nuclei.tobytes()
            == wanted.tobytes()
        )
