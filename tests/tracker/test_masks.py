import numpy as np
import pytest
from scipy import ndimage

from livelineage.acquisition.simulation import demo_movie
from livelineage.tracker import Settings, Tracker

CENTRES = [(12, 14), (15, 45), (33, 28), (50, 13), (48, 50)]


def finals(tracker, images):
    return [*(frame for image in images for frame in tracker.step(image).final), *tracker.finish()]


def assert_labels_match_rows(frame, shape, tolerance):
    labels, numbers = frame.labels, np.arange(len(frame.nuclei)) + 1
    assert (labels.shape, labels.dtype) == (shape, np.uint32)
    assert np.unique(labels).tolist() == [0, *numbers]
    places = np.stack([frame.nuclei[f"{axis}_voxel"] for axis in "zyx"[-len(shape) :]], 1)
    assert np.abs(ndimage.center_of_mass(labels > 0, labels, numbers) - places).max() < tolerance


@pytest.mark.parametrize("flat", [False, True])
def test_each_row_has_its_label_and_masks_change_no_row(flat):
    movie = demo_movie(3, 6, flat=flat)
    images = [image for image, _ in movie]
    plain, masked = (
        finals(Tracker(movie.voxel_size, device="cpu", masks=masks), images)
        for masks in (False, True)
    )
    for without, frame in zip(plain, masked, strict=True):
        assert without.labels is None
        assert without.nuclei.tobytes() == frame.nuclei.tobytes()
        assert_labels_match_rows(frame, images[0].shape, 2)


def test_labels_cover_the_nuclei_within_a_crop(device, spots):
    image = spots(CENTRES).repeat(3, 0).repeat(3, 1)
    tracker = Tracker(device=device, masks=True, settings=Settings(crop={"y": (70, 191)}))
    (frame,) = finals(tracker, [image])
    assert_labels_match_rows(frame, image.shape, 1)
    bright, labelled = (image > 177) & (np.arange(192) >= 70)[:, None], frame.labels > 0
    assert (bright & labelled).sum() / (bright | labelled).sum() > 0.75


def test_nuclei_with_no_valley_between_them_get_a_half_each(spots):
    gaps = [14, 12, 10, 8, 6.5, 6.5, 8, 10, 12]
    pairs = [[(30, 30 - gap / 2), (30, 30 + gap / 2)] for gap in gaps]
    images = [spots([*CENTRES[:2], *CENTRES[3:], *pair], seed=t) for t, pair in enumerate(pairs)]
    frame = finals(Tracker(device="cpu", masks=True), images)[4]
    assert_labels_match_rows(frame, (64, 64), 1)
    assert 0 != frame.labels[30, 27] != frame.labels[30, 33] != 0


def test_unseen_nuclei_have_labels_too_after_a_checkpoint(spots):
    images = [spots(CENTRES * (t != 3), seed=t) for t in range(6)]
    first, second = (Tracker(device="cpu", masks=True) for _ in range(2))
    for image in images[:5]:
        first.step(image)
    second.restore(first.checkpoint())
    frames = finals(second, images[5:])
    assert frames[3].nuclei["interpolated"].sum() == len(CENTRES)
    for frame, wanted in zip(frames, finals(first, images[5:]), strict=True):
        assert_labels_match_rows(frame, (64, 64), 1)
        assert (frame.labels == wanted.labels).all()


def test_a_crop_to_one_plane_reports_that_plane(spots):
    image = spots([(6, *centre) for centre in CENTRES], (12, 64, 64))
    tracker = Tracker((2, 1, 1), device="cpu", masks=True, settings=Settings(crop={"z": (11, 13)}))
    (frame,) = finals(tracker, [image])
    assert frame.nuclei[["z", "z_voxel"]].tolist() == [(12, 6)] * len(CENTRES)
    assert_labels_match_rows(frame, image.shape, 1)
