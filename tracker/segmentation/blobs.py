"""How strongly a frame shows round blobs of each size."""

from dataclasses import replace
from math import sqrt

import numpy as np

from livelineage.tracker.arrays import Floats, weighted_median
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, inlined, kernel, team, teams
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.resampling import Frame, binned
from livelineage.tracker.segmentation.smoothing import smooth_into
from livelineage.tracker.segmentation.view import Field

_SMALLEST = 2.0  # radius in pixels at which the search starts
_PIXELS = 1 << 20  # searched at each scale, in whole planes
_COARSE = 96  # pixels across the copy in which the planes with most detail are chosen
_SIGNIFICANT = 8  # standard deviations of the noise


def blob_spectrum(
    device: Device, frame: Frame, field: Field, background: float | None
) -> tuple[Floats, Floats, Floats]:
    """Radii a third of an octave apart, the strength of each one's blobs, and a central blob."""
    depth, height, width = frame.pixels.shape
    count = int(np.clip(_PIXELS // (height * width), 3, 12))
    device = device.holder(max(count * height * width, depth * _COARSE**2))
    shape = depth, min(height, _COARSE), min(width, _COARSE)
    coarse = device.download(binned(device, frame, shape))
    detail = np.sqrt(np.abs(np.diff(coarse, axis=2))).mean(axis=(1, 2))
    planes = np.sort(np.argsort(-detail, kind="stable")[:count])
    sample = replace(frame, pixels=frame.pixels[planes])

    pixel, xp = frame.voxel_size[1:].max(), device.xp
    largest = max((frame.voxel_size[1:] * (height, width)).min() / 3 / pixel, _SMALLEST)
    radii = pixel * _SMALLEST * 2 ** (np.arange(int(3 * np.log2(largest / _SMALLEST)) + 1) / 3)
    strengths, centres = np.zeros(len(radii)), np.zeros((len(radii), 3))
    for i, radius in enumerate(radii):
        image = band_pass(device, sample, np.array([0, radius, radius]), background)
        scale = radius / image.step * (0, 1, 1)
        smooth = xp.empty_like(image.smooth)
        smooth_into(device, image.smooth, 0.45 * scale, slice(0, len(smooth)), smooth)
        voxels = xp.flatnonzero(image.response > _SIGNIFICANT * image.noise)
        blobs = xp.zeros(len(voxels))
        device.run(_find_blobs, len(voxels), smooth, voxels, blobs)
        voxels, blobs = device.download(voxels[blobs > 0]), device.download(blobs[blobs > 0])
        z, y, x = np.unravel_index(voxels, smooth.shape)
        places = np.stack([planes[z], y, x], 1) * image.step + image.origin
        blobs = np.maximum(blobs * scale[1] * scale[2] - 3 * image.noise, 0) * field.includes(
            places
        )
        if blobs.any():
            # The cube lets nuclei outweigh their many faint grains, and the radius beads.
            strengths[i] = (blobs**3).sum() * (radius / pixel) ** 0.5
            apart = np.linalg.norm(places - weighted_median(places, blobs**3), axis=1)
            centres[i] = places[(blobs / (apart + 4 * radius)).argmax()]
    return radii, strengths, centres


@inlined
def _roundness(plane: Array, y: int, x: int) -> float:
    """The root of the Hessian's determinant where the image is a cap; ridges and edges give 0."""
    yy = float(plane[y - 1, x] + plane[y + 1, x]) - 2 * float(plane[y, x])
    xx = float(plane[y, x - 1] + plane[y, x + 1]) - 2 * float(plane[y, x])
    xy = float(
        plane[y + 1, x + 1] + plane[y - 1, x - 1] - plane[y + 1, x - 1] - plane[y - 1, x + 1]
    )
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
