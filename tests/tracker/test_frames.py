"""Awkward frames and bad arguments."""

import numpy as np
import pytest

from livelineage.tracker import FrameError, Settings, Tracker

CENTRES = [(12, 14), (15, 45), (33, 28), (50, 13), (48, 50)]


def track(frames, voxel_size=None, **options):
    tracker = Tracker(voxel_size, **{"device": "cpu"} | options)
    final = [each for frame in frames for each in tracker.step(frame).final]
    final += tracker.finish()
    assert [frame.t for frame in final] == list(range(len(frames)))
    return np.concatenate([frame.nuclei for frame in final])


def assert_at(rows, centres, tolerance=0.7):
    for t in np.unique(rows["t"]):
        found = np.stack([rows[axis][rows["t"] == t] for axis in "zyx"[-len(centres[0]) :]], 1)
        assert len(found) == len(centres)
        assert np.linalg.norm(found[:, None] - centres, axis=2).min(axis=0).max() < tolerance


def test_a_movie_of_one_frame(device, spots):
    rows = track([spots(CENTRES)], device=device)
    assert_at(rows, CENTRES)
    assert set(rows["parent_id"]) == {-1}
    assert set(rows["z"]) == {0}


@pytest.mark.parametrize("centre", [(30, 20), (8, 30, 20)])
def test_one_nucleus(device, spots, centre):
    shape = (17, 64, 64)[-len(centre) :]
    rows = track(
        [spots([centre], shape, seed) for seed in range(8)], (1,) * len(shape), device=device
    )
    assert_at(rows, [centre])
    assert rows["parent_id"].tolist() == [-1, *rows["id"][:-1]]


def test_identical_frames_hold_no_divisions(spots):
    rows = track([spots(CENTRES)] * 12)
    assert len(rows) == 12 * len(CENTRES)
    assert len(set(rows["track_id"])) == len(CENTRES)


@pytest.mark.parametrize("shape", [(300, 300), (20, 90, 90)])
def test_pure_noise_holds_no_nuclei(device, spots, shape):
    frames = [spots([], shape, seed) for seed in range(8)]
    assert len(track(frames, (2, 0.5, 0.5)[-len(shape) :], device=device)) == 0


@pytest.mark.parametrize("level", [0, 7, np.nan])
def test_a_featureless_frame_holds_no_nuclei(level):
    assert len(track([np.full((5, 20, 20), level, np.float32)] * 2, (1, 1, 1))) == 0


def test_nuclei_that_appear_after_empty_frames_are_found(spots):
    rows = track([spots(CENTRES * (t > 2), seed=t) for t in range(8)])
    assert set(rows["t"]) == {3, 4, 5, 6, 7}
    assert_at(rows, CENTRES)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 65535])
def test_missing_and_hot_pixels(device, spots, bad):
    frames = [spots(CENTRES, seed=seed).astype(np.float32) for seed in range(4)]
    for frame in frames:
        frame.flat[::97] = bad
    assert_at(track(frames, device=device), CENTRES)


def test_saturated_nuclei(spots):
    frames = [
        spots(CENTRES, seed=seed, photons=3000).clip(0, 255).astype(np.uint8) for seed in range(4)
    ]
    assert_at(track(frames), CENTRES)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(">u2"),
        lambda a: a.astype(np.int32) - 30_000,
        lambda a: a * 1e-9,
        lambda a: a + 1e9,
        lambda a: (a / 400).astype(np.float16),
        lambda a: a > 180,
    ],
)
def test_any_type_scale_and_offset(spots, convert):
    assert_at(track([convert(spots(CENTRES, seed=seed)) for seed in range(3)]), CENTRES)


def test_positions_are_in_micrometres_with_any_anisotropy(spots):
    centres = [(12, 20, 21), (27, 40, 42), (24, 15, 48)]
    frames = [spots(centres, (40, 64, 64), seed)[::3, :, ::2] for seed in range(3)]
    assert_at(track(frames, (1.5, 0.5, 1)), np.multiply(centres, 0.5), tolerance=0.4)


def test_a_crop_and_a_mask_leave_nuclei_out(spots):
    frames = [spots(CENTRES, seed=seed) for seed in range(3)]
    cropped = track(frames, settings=Settings(crop={"y": (24, 63)}))
    assert_at(cropped, CENTRES[2:])
    np.testing.assert_allclose(cropped["y_voxel"], cropped["y"])
    mask = np.broadcast_to(np.arange(64) > 38, (64, 64))
    assert_at(track(frames, mask=mask), [CENTRES[1], CENTRES[4]])


def test_set_values_replace_the_estimates(spots):
    settings = Settings(detection={"radius_um": 5, "background": 101})
    estimates = Tracker(settings=settings, device="cpu").step(spots(CENTRES)).estimates
    assert (estimates.radius_um, estimates.background) == (5, pytest.approx(101))


def test_other_channels_are_measured_above_their_local_background(device, spots):
    ramp = np.linspace(200, 900, 64)
    reporter = ramp + 0.5 * (spots(CENTRES[:1], photons=2000) - 104.0)
    result = Tracker(device=device).step(spots(CENTRES), channels=[reporter])
    lit = np.hypot(result.nuclei["y"] - 12, result.nuclei["x"] - 14) < 1
    assert 600 < result.channels[lit, 0].item() < 1000
    assert np.abs(result.channels[~lit]).max() < 25


def test_a_refused_frame_is_named_and_changes_nothing(spots):
    tracker = Tracker(device="cpu")
    tracker.step(spots(CENTRES))
    with pytest.raises(FrameError, match=r"frame 1 has shape \(64, 60\).*\(64, 64\)"):
        tracker.step(spots(CENTRES, (64, 60)))
    with pytest.raises(FrameError, match="frame 1 holds complex"):
        tracker.step(spots(CENTRES) * 1j)
    with pytest.raises(FrameError, match="frame 1 has offset"):
        tracker.step(spots(CENTRES), offset_um=(0, np.nan, 0))
    assert (tracker.step(spots(CENTRES)).nuclei["parent_id"] >= 0).all()
    tracker.finish()
    with pytest.raises(FrameError, match="finished"):
        tracker.step(spots(CENTRES))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 20, 20), {}, "needs a voxel size"),
        ((2, 2, 20, 20), {}, "a frame is"),
        ((20, 3), {}, "3 voxels along x"),
        ((20, 20), {"mask": np.ones((5, 5))}, "the mask has shape"),
        ((20, 20), {"settings": Settings(crop={"x": (50, 60)})}, "within the crop"),
        ((9000, 1000, 1000), {"voxel_size": (1, 1, 1)}, "over the limit"),
    ],
)
def test_unusable_first_frames(shape, options, message):
    with pytest.raises(FrameError, match=message):
        Tracker(device="cpu", **options).step(np.broadcast_to(np.uint8(0), shape))


@pytest.mark.parametrize("size", [(1,), (1, 0, 1), (1, np.inf)])
def test_unusable_voxel_sizes(size):
    with pytest.raises(ValueError, match="voxel_size"):
        Tracker(size, device="cpu")
