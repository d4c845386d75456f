"""Finding the size of the nuclei in a frame, with nothing known before."""

from dataclasses import replace
from math import sqrt

import numpy as np

from livelineage.classifiers.network import Network
from livelineage.tracker.arrays import Floats, sigmoid, weighted_median
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, compiled, kernel, team, teams
from livelineage.tracker.segmentation import moments
from livelineage.tracker.segmentation.candidates import NUCLEUS, find_candidates
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.segmentation.resampling import Frame, binned
from livelineage.tracker.segmentation.smoothing import smoothed
from livelineage.tracker.segmentation.view import Field, segment
from livelineage.tracker.settings import Detection

_SMALLEST = 2.0  # radius in pixels at which the search starts
_PIXELS = 1 << 21  # searched at each scale, in whole planes
_SIGNIFICANT = 8  # standard deviations of the noise
_BLOB_TO_RADIUS = 0.8
_ROUNDS = 3


def survey(
    device: Device, frame: Frame, field: Field, settings: Detection, appearance: Network
) -> Population | None:
    """Estimate the typical nucleus, or return None if nothing stands out from the noise.

    Blobs suggest a size, which may also be that of clusters or of chromatin grains. So sizes
    around it are tried too, and the one whose candidates look most like nuclei is kept.
    """
    radii, strengths = _blob_spectrum(device, frame, field, settings)
    if not strengths.any():
        return None
    radius, best = settings.radius_um, strengths.argmax()
    tried = [i for i in (best, best - 3, best + 3) if 0 <= i < len(radii)]
    tried = [i for i in tried if strengths[i] > 0.05 * strengths[best]]
    guesses = [radius] if radius else _BLOB_TO_RADIUS * radii[tried]
    outcomes = [_settle(device, frame, field, guess, settings, appearance) for guess in guesses]
    return max(outcomes, key=lambda outcome: outcome[0])[1]


def _settle(
    device: Device, frame: Frame, field: Field, radius: float, settings: Detection, appearance: Network
) -> tuple[float, Population | None]:
    """Segment and measure in turn. Returns the share of the foreground that nuclei explain."""
    flat, explained = frame.pixels.shape[0] == 1, 0.0
    population = Population(max(radius, frame.voxel_size[0]), radius, 0.0).overridden(settings, flat)
    for turn in range(_ROUNDS + 1):
        image = band_pass(device, frame, population.radii, settings.background)
        view = segment(device, image, field, population, settings)
        sums, peaks = view.supervoxels.sums, view.supervoxels.peaks
        if not len(peaks):
            return 0.0, None
        if turn == 0:
            # The classifier needs a rough idea of the peaks and of the extent along z.
            weights = np.minimum(sums[:, moments.WEIGHT], np.quantile(sums[:, moments.WEIGHT], 0.97))
            extent = np.diagonal(moments.covariances(sums), axis1=1, axis2=2)
            depth = np.sqrt(2 * extent[:, 0] / (extent[:, 1] + extent[:, 2]))
            peak, stretch = weighted_median(np.stack([peaks, depth], 1), weights)
            axial = population.axial_radius * stretch**1.3
            population = Population(float(axial), radius, float(peak)).overridden(settings, flat)
            continue
        found = find_candidates(device, view, np.full(len(peaks), -1), appearance)
        shares = sigmoid(found.looks[:, NUCLEUS]) ** 2 @ found.hierarchy.sums[:, moments.WEIGHT]
        explained = float(shares / sums[:, moments.WEIGHT].sum())
        weights = found.weights / max(found.weights.max(), 1e-9)
        population = population.after(found.traits, weights, 1.0).overridden(settings, flat)
    return explained, population


def _blob_spectrum(
    device: Device, frame: Frame, field: Field, settings: Detection
) -> tuple[Floats, Floats]:
    """Radii a third of an octave apart, and the strength of the round blobs of each."""
    depth, height, width = frame.pixels.shape
    coarse = device.download(binned(device, frame, (depth, min(height, 96), min(width, 96))))
    detail = np.sqrt(np.abs(np.diff(coarse, axis=2))).mean(axis=(1, 2))
    count = int(np.clip(_PIXELS // (height * width), 3, 12))
    planes = np.sort(np.argsort(-detail, kind="stable")[:count])
    sample = replace(frame, pixels=frame.pixels[device.upload(planes)])

    pixel, xp = frame.voxel_size[1:].max(), device.xp
    largest = max((frame.voxel_size[1:] * (height, width)).min() / 3 / pixel, _SMALLEST)
    radii = pixel * _SMALLEST * 2 ** (np.arange(int(3 * np.log2(largest / _SMALLEST)) + 1) / 3)
    strengths = np.zeros(len(radii))
    for i, radius in enumerate(radii):
        image = band_pass(device, sample, np.array([0, radius, radius]), settings.background)
        scale = radius / image.step * (0, 1, 1)
        smooth = smoothed(device, image.smooth, 0.45 * scale, image.smooth)
        voxels = xp.flatnonzero(image.response > _SIGNIFICANT * image.noise)
        blobs = xp.zeros(len(voxels))
        device.run(_find_blobs, len(voxels), smooth, voxels, blobs)
        voxels, blobs = device.download(voxels[blobs > 0]), device.download(blobs[blobs > 0])
        z, y, x = np.unravel_index(voxels, smooth.shape)
        places = np.stack([planes[z], y, x], 1) * image.step + image.origin
        blobs = np.maximum(blobs[field.includes(places)] * scale[1] * scale[2] - 3 * image.noise, 0)
        strengths[i] = (blobs**3).sum() * (radius / pixel) ** 0.5
    return radii, strengths


@compiled
def _roundness(plane: Array, y: int, x: int) -> float:
    """The root of the Hessian's determinant where the image is a cap; ridges and edges give 0."""
    yy = float(plane[y - 1, x] + plane[y + 1, x]) - 2 * float(plane[y, x])
    xx = float(plane[y, x - 1] + plane[y, x + 1]) - 2 * float(plane[y, x])
    xy = float(plane[y + 1, x + 1] + plane[y - 1, x - 1] - plane[y + 1, x - 1] - plane[y - 1, x + 1])
    return sqrt(max(xx * yy - xy * xy / 16, 0.0)) if xx < 0 else 0.0


@kernel
def _find_blobs(start: int, stop: int, smooth: Array, voxels: Array, blobs: Array) -> None:
    ny = smooth.shape[1]
    nx = smooth.shape[2]
    for i in range(start + team(), stop, teams()):
        plane = smooth[voxels[i] // (ny * nx)]
        y = voxels[i] // nx % ny
        x = voxels[i] % nx
        if min(y, x) >= 2 and y < ny - 2 and x < nx - 2:
            blobs[i] = _roundness(plane, y, x)
            for j in range(9):
                if blobs[i] > 0 and _roundness(plane, y + j // 3 - 1, x + j % 3 - 1) > blobs[i]:
                    blobs[i] = 0.0
