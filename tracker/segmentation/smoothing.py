"""Separable Gaussian smoothing, with the image mirrored at its edges."""

import numpy as np
from numpy import uint64

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, inlined, lane, lanes, row_kernel, team, teams


def gaussian_taps(sigma: float) -> Floats:
    """The centre and one side of a Gaussian filter. Its variance is right even below one voxel."""
    if sigma < 0.58:
        return np.array([1 - sigma**2, sigma**2 / 2][: 1 + (sigma > 0)], np.float32)
    taps = np.exp(-0.5 * (np.arange(round(2.8 * sigma) + 1) / sigma) ** 2)
    return np.asarray(taps / (2 * taps.sum() - 1), np.float32)


def smoothed(device: Device, volume: Array, sigmas: Floats, scratch: Array) -> Array:
    """Return a smoothed copy. Sigmas are in voxels; `scratch` may be `volume`, and is lost."""
    result, rows = device.xp.empty_like(volume), volume.shape[0] * volume.shape[1]
    z_taps, y_taps, x_taps = (device.upload(gaussian_taps(sigma)) for sigma in sigmas)
    device.run(_across_rows, rows, volume, z_taps, True, result)
    device.run(_across_rows, rows, result, y_taps, False, scratch)
    device.run(_along_rows, rows, scratch, x_taps, result)
    return result


@inlined
def _mirrored(index: int, length: int) -> int:
    folded = index if index >= 0 else -1 - index
    if folded >= length:
        folded = max(2 * length - 1 - folded, 0)
    return folded


@row_kernel
def _across_rows(start: int, stop: int, image: Array, taps: Array, in_z: bool, out: Array) -> None:
    depth, height, width = image.shape
    for row in range(start + team(), stop, teams()):
        z = row // height
        y = row % height
        target = out[z, y]
        middle = image[z, y]
        weight = taps[0]
        for x in range(lane(), width, lanes()):
            target[uint64(x)] = weight * middle[uint64(x)]
        for k in range(1, len(taps)):
            dz = k if in_z else 0
            below = image[_mirrored(z - dz, depth), _mirrored(y - k + dz, height)]
            above = image[_mirrored(z + dz, depth), _mirrored(y + k - dz, height)]
            weight = taps[k]
            for x in range(lane(), width, lanes()):
                target[uint64(x)] += weight * (below[uint64(x)] + above[uint64(x)])


@row_kernel
def _along_rows(start: int, stop: int, image: Array, taps: Array, out: Array) -> None:
    height = image.shape[1]
    width = image.shape[2]
    edge = min(len(taps) - 1, width)
    inner = max(width - 2 * edge, 0)
    for row in range(start + team(), stop, teams()):
        source = image[row // height, row % height]
        target = out[row // height, row % height]
        weight = taps[0]
        for x in range(lane(), inner, lanes()):
            target[uint64(x + edge)] = weight * source[uint64(x + edge)]
        for k in range(1, len(taps)):
            weight = taps[k]
            for x in range(lane(), inner, lanes()):
                pair = source[uint64(x + edge - k)] + source[uint64(x + edge + k)]
                target[uint64(x + edge)] += weight * pair
        for outer in range(lane(), width - inner, lanes()):
            x = outer if outer < edge else outer + inner
            total = taps[0] * source[x]
            for k in range(1, len(taps)):
                total += taps[k] * (
                    source[_mirrored(x - k, width)] + source[_mirrored(x + k, width)]
                )
            target[x] = total
