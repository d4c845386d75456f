"""A frame's dark level and noise, from a sample of rows. They are found where the frame lies."""

from math import sqrt

import numpy as np
from numpy import float32, uint64

from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import (
    Array,
    inlined,
    kernel,
    lane,
    lanes,
    row_kernel,
    team,
    teams,
)
from livelineage.tracker.segmentation.resampling import spread_rows
from livelineage.tracker.segmentation.smoothing import STRETCH

DARK, RANGE, KNEE, NOISE = range(4)
_SAMPLE = 1 << 15
_UNMEASURED = 3e38


def find_levels(device: Device, volume: Array, dark: float | None) -> Array:
    """The `dark` level, unless given, the range above it, the knee, and the root's noise."""
    xp, (_, ny, nx) = device.xp, volume.shape
    rows = spread_rows(volume.shape, _SAMPLE)
    lines = np.clip(rows % ny, 1, ny - 2) + rows // ny * ny + np.array([[-1], [0], [1]])
    sample = volume.reshape(-1, nx)[device.upload(lines)]
    levels = device.upload(np.array([dark or 0, 0, 0, 0], np.float32))
    ranked = xp.sort(sample[1].reshape(-1))
    device.run(_find_knee, 1, ranked, _residues(device, sample), dark is None, levels)
    device.run(_find_noise, 1, _residues(device, stabilised(device, sample, levels)), levels)
    return levels


def stabilised(device: Device, volume: Array, levels: Array) -> Array:
    """The root of the light. Below the knee it is nearly linear, and inflates no noise."""
    result = device.xp.empty_like(volume)
    device.run(
        _stabilise, -(-volume.size // STRETCH), volume.reshape(-1), levels, result.reshape(-1)
    )
    return result


def _residues(device: Device, sample: Array) -> Array:
    """Second differences in triples of rows, which nuclei hardly pass, from the least up."""
    _, rows, width = sample.shape
    result = device.xp.empty((rows, width - 2), np.float32)
    device.run(_difference, rows, sample, result)
    return device.xp.sort(result.reshape(-1))


@row_kernel
def _stabilise(start: int, stop: int, intensity: Array, levels: Array, out: Array) -> None:
    dark, knee = levels[DARK], levels[KNEE]
    for item in range(start + team(), stop, teams()):
        for x in range(item * STRETCH + lane(), min((item + 1) * STRETCH, len(out)), lanes()):
            level = intensity[uint64(x)] - dark
            out[uint64(x)] = sqrt(level + knee if level + knee > 0 else float32(0))


@inlined
def _bend(sample: Array, row: int, x: int) -> float32:
    at = uint64(x)
    return float32(sample[0, row, at] - float32(2) * sample[1, row, at] + sample[2, row, at])


@row_kernel
def _difference(start: int, stop: int, sample: Array, out: Array) -> None:
    """Clipped and padded areas are set apart, as they have no noise to measure."""
    for row in range(start + team(), stop, teams()):
        for x in range(lane(), out.shape[1], lanes()):
            here = _bend(sample, row, x + 1)
            residue = abs((_bend(sample, row, x + 2) - here) - (here - _bend(sample, row, x)))
            noisy = residue > float32(1e-5) * abs(sample[1, row, uint64(x + 1)])
            out[row, uint64(x)] = residue if noisy else float32(_UNMEASURED)


@inlined
def _quantile(ranked: Array, count: int, share: float) -> float:
    place = share * (count - 1)
    low = float(ranked[int(place)])
    return low + (place - int(place)) * (float(ranked[min(int(place) + 1, count - 1)]) - low)


@inlined
def _deviation(residues: Array) -> float:
    count, most = 0, len(residues)
    while count < most:
        middle = (count + most) // 2
        if residues[middle] < float32(_UNMEASURED):
            count = middle + 1
        else:
            most = middle
    return _quantile(residues, count, 0.5) / (6 * 0.6745) if count else 0.0


@kernel
def _find_knee(
    start: int, stop: int, ranked: Array, residues: Array, find_dark: bool, levels: Array
) -> None:
    for _ in range(start + team(), stop, teams()):
        if find_dark:
            levels[DARK] = _quantile(ranked, len(ranked), 0.01)
        levels[RANGE] = max(_quantile(ranked, len(ranked), 0.999) - levels[DARK], 0.0)
        levels[KNEE] = max(4 * _deviation(residues) + 0.01 * levels[RANGE], 1e-30)


@kernel
def _find_noise(start: int, stop: int, residues: Array, levels: Array) -> None:
    for _ in range(start + team(), stop, teams()):
        levels[NOISE] = _deviation(residues)
