"""Separable Gaussian smoothing, with the image mirrored at its edges."""

from functools import lru_cache
from math import prod

import numpy as np
from numpy import float32, uint64

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import (
    Array,
    compiled,
    inlined,
    kernel,
    lane,
    lanes,
    row_kernel,
    team,
    teams,
)

STRETCH = 2048  # voxels: long enough for vector loops to pay, short enough for the first cache


@lru_cache(maxsize=8)
def gaussian_taps(sigma: float) -> Floats:
    """The centre and one side of a Gaussian filter. Its variance is right even below one voxel."""
    if sigma < 0.58:
        return np.array([1 - sigma**2, sigma**2 / 2][: 1 + (sigma > 0)], np.float32)
    taps = np.exp(-0.5 * (np.arange(round(2.8 * sigma) + 1) / sigma) ** 2)
    return np.asarray(taps / (2 * taps.sum() - 1), np.float32)


def smooth_into(device: Device, volume: Array, sigmas: Floats, planes: slice, out: Array) -> None:
    """Smooth some planes of a volume into `out`. Sigmas are in voxels."""
    scratch = device.xp.empty_like(out)
    for axis, (source, target) in enumerate([(volume, out), (out, scratch), (scratch, out)]):
        taps = device.upload(gaussian_taps(sigmas[axis]))
        length, stride = source.shape[axis], prod(source.shape[axis + 1 :])
        first = 0 if axis else planes.start * stride
        runs = _stretches(length, stride, len(taps) - 1, first, first + out.size)
        image, result = source.reshape(-1), target.reshape(-1)
        arguments = image, taps, device.upload(runs), length, stride, first, result
        device.run(_blur, len(runs), *arguments)
        if stride == 1:
            device.run(_blur_ends, out.size // length, image, taps, length, result)


@compiled
def _stretches(length: int, stride: int, reach: int, low: int, high: int) -> Ints:
    """Runs of voxels from `low` to `high` whose neighbours along an axis lie at the same offsets.

    A row holds the first voxel, the number of voxels, and a place on the axis that has those
    offsets. Along x the runs pass over the ends of rows, which have to be done again.
    """
    most = (high - low) // STRETCH + (2 * reach + 1) * ((high - low) // (length * stride) + 1)
    runs, count = np.empty((most + 1, 3), np.int64), 0
    if stride == 1:
        low, high = low + reach, (high - reach if length > 2 * reach else 0)
    while low < high:
        place, end = reach, high
        if stride > 1:
            place = low // stride % length
            alike = length - reach - place if reach <= place < length - reach else 1
            end = min((low // stride + alike) * stride, high)
        runs[count, 0], runs[count, 1], runs[count, 2] = low, min(end - low, STRETCH), place
        low, count = low + runs[count, 1], count + 1
    return runs[:count]


@inlined
def _mirrored(index: int, length: int) -> int:
    folded = index if index >= 0 else -1 - index
    if folded >= length:
        folded = max(2 * length - 1 - folded, 0)
    return folded


@row_kernel
def _blur(
    start: int,
    stop: int,
    image: Array,
    taps: Array,
    stretches: Array,
    length: int,
    stride: int,
    low: int,
    out: Array,
) -> None:
    """Each pass over a stretch adds two pairs of taps. `out` begins at voxel `low`."""
    reach = len(taps) - 1
    for item in range(start + team(), stop, teams()):
        first = stretches[item, 0]
        count = stretches[item, 1]
        place = stretches[item, 2]
        for k in range(1, max(reach + 1, 2), 2):
            near = taps[k] if k <= reach else float32(0)
            far = taps[k + 1] if k < reach else float32(0)
            a = first + (_mirrored(place - min(k, reach), length) - place) * stride
            b = first + (_mirrored(place + min(k, reach), length) - place) * stride
            c = first + (_mirrored(place - min(k + 1, reach), length) - place) * stride
            d = first + (_mirrored(place + min(k + 1, reach), length) - place) * stride
            if k == 1:
                middle = taps[0]
                for x in range(lane(), count, lanes()):
                    more = near * _pair(image, a + x, b + x) + far * _pair(image, c + x, d + x)
                    out[uint64(first - low + x)] = middle * image[uint64(first + x)] + more
            else:
                for x in range(lane(), count, lanes()):
                    more = near * _pair(image, a + x, b + x) + far * _pair(image, c + x, d + x)
                    out[uint64(first - low + x)] += more


@inlined
def _pair(image: Array, first: int, second: int) -> float32:
    return float32(image[uint64(first)] + image[uint64(second)])


@kernel
def _blur_ends(start: int, stop: int, image: Array, taps: Array, width: int, out: Array) -> None:
    for row in range(start + team(), stop, teams()):
        first = row * width
        last = first + width - 1
        for x in range(min(len(taps) - 1, (width + 1) // 2)):
            left = taps[0] * image[uint64(first + x)]
            right = taps[0] * image[uint64(last - x)]
            for k in range(1, len(taps)):
                outward = _mirrored(x - k, width)
                inward = _mirrored(x + k, width)
                left += taps[uint64(k)] * _pair(image, first + outward, first + inward)
                right += taps[uint64(k)] * _pair(image, last - outward, last - inward)
            out[uint64(first + x)] = left
            out[uint64(last - x)] = right
