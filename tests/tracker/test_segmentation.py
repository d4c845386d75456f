from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import morphology, segmentation

from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.ellipsoids import diagonalise
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.hierarchy import build_hierarchy
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.profiles import prepared, profiles
from livelineage.tracker.segmentation.resampling import binned, load
from livelineage.tracker.segmentation.smoothing import gaussian_taps, smooth_into
from livelineage.tracker.segmentation.supervoxels import find_supervoxels
from livelineage.tracker.segmentation.view import Field, segment
from livelineage.tracker.segmentation.watershed import merge_by_persistence, watershed
from livelineage.tracker.settings import Detection

seeds = st.integers(0, 2**32 - 1)


def landscape(seed, shape):
    noise = np.random.default_rng(seed).normal(size=shape)
    return ndimage.gaussian_filter(noise, 1.5).astype(np.float32)


def labels_of(device, basins, shape):
    labels = np.zeros(np.prod(shape), int)
    sizes = np.diff(device.download(basins.starts))
    labels[device.download(basins.voxels)] = np.repeat(np.arange(len(sizes)) + 1, sizes)
    return labels.reshape(shape)


@pytest.mark.parametrize("shape", [(1, 60, 70), (14, 30, 35)])
@pytest.mark.parametrize("seed", range(3))
def test_watershed_agrees_with_scikit_image(device, shape, seed):
    image = landscape(seed, shape)
    ours = labels_of(device, watershed(device, device.upload(image), 0.0), shape)
    theirs = segmentation.watershed(-image, connectivity=1, mask=image > 0)
    assert ((ours > 0) == (theirs > 0)).all()
    pairs = np.unique(np.stack([ours.ravel(), theirs.ravel()]), axis=1)
    assert pairs.shape[1] == len(np.unique(ours)) == len(np.unique(theirs))


@settings(max_examples=15)
@given(seeds, st.floats(0.01, 0.1))
def test_merging_keeps_the_peaks_that_persist(seed, tau):
    image = landscape(seed, (1, 40, 40)) + 2
    basins = watershed(Cpu(), image, 0.0)
    summits = merge_by_persistence(basins.peaks, basins.contacts, basins.saddles, tau, 0.0)
    cross = ndimage.generate_binary_structure(2, 1)
    persistent = morphology.h_maxima(image[0].astype(float), tau, cross)
    assert sorted(basins.peaks[np.unique(summits)]) == sorted(image[0][persistent > 0])


def test_a_plateau_is_one_supervoxel(device):
    basins = watershed(device, device.upload(np.ones((3, 8, 8), np.float32)), 0.5)
    assert (
        len(set(merge_by_persistence(basins.peaks, basins.contacts, basins.saddles, 0.1, 0.0))) == 1
    )


@pytest.mark.parametrize("shape", [(6, 20, 33), (1, 9, 8), (3, 70, 90), (2, 7, 13)])
def test_smoothing_agrees_with_scipy(device, shape):
    image, sigmas = landscape(0, shape), np.array([0.4 * (shape[0] > 1), 1.1, 2.0])
    wanted = image
    for axis, taps in enumerate(map(gaussian_taps, sigmas)):
        wanted = ndimage.convolve1d(wanted, np.concatenate([taps[:0:-1], taps]), axis)
    found = device.xp.empty(shape, np.float32)
    smooth_into(device, device.upload(image), sigmas, slice(0, shape[0]), found)
    np.testing.assert_allclose(device.download(found), wanted, atol=1e-6)


@settings(max_examples=25)
@given(seeds, st.tuples(st.integers(1, 7), st.integers(4, 23), st.integers(4, 31)))
def test_binning_is_the_same_in_a_mirror(seed, shape):
    cpu, image = Cpu(), landscape(seed, (7, 23, 31)) + 5
    frames = [load(each, np.ones(3)) for each in (image, image[::-1, ::-1, ::-1])]
    straight, mirrored = (binned(cpu, frame, shape) for frame in frames)
    np.testing.assert_allclose(straight, mirrored[::-1, ::-1, ::-1], atol=1e-5)
    assert straight.mean() + frames[0].floor == pytest.approx(image.mean(), abs=0.01)


@settings(max_examples=20)
@given(seeds, st.integers(1, 23), st.floats(0, 12), st.integers(1, 9000))
def test_filtering_in_tiles_changes_nothing(seed, depth, axial, tile):
    frame, tiled = load(100 * landscape(seed, (depth, 23, 31)), np.ones(3)), Cpu()
    tiled.tile = tile
    whole, parts = (band_pass(d, frame, np.array([axial, 3, 3]), None) for d in (Cpu(), tiled))
    assert whole.smooth.tobytes() == parts.smooth.tobytes()
    assert whole.response.tobytes() == parts.response.tobytes()


def test_the_noise_estimate_is_that_of_the_response(device, spots):
    frame = load(spots([], (20, 90, 90)), np.ones(3))
    image = band_pass(device, frame, np.full(3, 3.0), None)
    inner = device.download(image.response)[4:-4, 4:-4, 4:-4]
    assert image.noise == pytest.approx(inner.std(), rel=0.1)


def supervoxels_of(device, image):
    radii = np.full(3, 4.0)
    filtered = band_pass(device, load(image[None], np.ones(3)), radii, None)
    found = find_supervoxels(filtered, radii, 10.0, Detection())
    return found, lambda sums: (moments.centres(sums) * radii + filtered.origin)[:, 1:]


def test_supervoxels_lie_on_the_nuclei(device, spots):
    centres = [(15.3, 20.6), (44.5, 40.1)]
    found, places = supervoxels_of(device, spots(centres))
    np.testing.assert_allclose(places(found.sums), centres, atol=0.2)


def test_nuclei_with_no_valley_between_them_are_halves_in_the_hierarchy(device, spots):
    found, places = supervoxels_of(device, spots([(30, 27.5), (30, 33)]))
    nobody = np.zeros((len(found.peaks), 0), int)
    tree = build_hierarchy(found, np.full(len(found.peaks), -1), nobody, nobody * 1.0, flat=True)
    whole = tree.sums[:, moments.WEIGHT].argmax()
    parts = tree.sums[tree.children[whole]]
    np.testing.assert_allclose(parts.sum(axis=0), tree.sums[whole])
    np.testing.assert_allclose(sorted(places(parts)[:, 1]), (27.5, 33), atol=1)


def test_profiles_that_were_prepared_are_dropped_for_halves_that_are_cut_anew(device, spots):
    image = spots([(30, 27.5), (30, 33), (50, 12), (12, 48), (12, 53.5)])
    filtered = band_pass(device, load(image[None], np.ones(3)), np.full(3, 4.0), None)
    field = Field(np.ones(3), np.zeros(3), None)
    view = prepared(segment(filtered, field, Population(4, 4, 10), Detection()))
    found = view.supervoxels
    row = np.flatnonzero(found.halves[:, 0, 0])[:1]
    cut, before = [0, 1, 0, moments.centres(found.sums)[row[0], 1]], found.halves.copy()
    found.recut(row, np.array([cut]))
    assert not np.allclose(found.halves, before)
    distances, others = view.neighbours
    tree = build_hierarchy(found, np.full(len(found.peaks), -1), others, distances, flat=True)
    np.testing.assert_equal(*(profiles(v, tree) for v in (view, replace(view, early=None))))


@given(seeds)
def test_diagonalising_agrees_with_numpy(seed):
    root = np.random.default_rng(seed).normal(size=(3, 3))
    matrix, axes = root @ root.T, np.empty((3, 3))
    diagonalise(matrix, axes)
    np.testing.assert_allclose(
        sorted(np.diag(matrix)), np.linalg.eigvalsh(root @ root.T), atol=1e-7
    )
    np.testing.assert_allclose(axes.T @ matrix @ axes, root @ root.T, atol=1e-7)
