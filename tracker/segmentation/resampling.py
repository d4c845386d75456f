"""Binning a frame to the resolution that its nuclei need, without hot or missing pixels."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, inlined, lane, lanes, row_kernel, team, teams

_SAMPLE = 1 << 14
KERNEL_TYPES: tuple[np.dtype[Any], ...] = (
    np.dtype(np.uint8),
    np.dtype(np.uint16),
    np.dtype(np.float32),
)


@dataclass(frozen=True)
class Frame:
    """A volume on the device, with what is needed to clean it."""

    pixels: Array
    voxel_size: Floats
    shift: float
    """What was taken off the grey levels so that single precision holds them."""
    floor: float
    """A dark level, which also stands in for pixels that are not finite."""
    noise: float


def load(device: Device, image: NDArray[Any], voxel_size: Floats) -> Frame:
    """Upload a (z, y, x) volume and take its levels from a sample of rows."""
    rows = spread_rows(image.shape, _SAMPLE)
    sample = image[rows // image.shape[1], rows % image.shape[1]].astype(np.float64)
    sample[~np.isfinite(sample)] = np.nan
    levels, steps = sample[~np.isnan(sample)], np.abs(np.diff(sample))
    floor = float(np.quantile(levels, 0.01)) if len(levels) else 0.0
    steps = steps[steps > 0]
    noise = float(np.median(steps)) if len(steps) else 0.0
    shift = 0.0
    if image.dtype not in KERNEL_TYPES:
        shift = floor
        image = np.subtract(image, np.float64(shift), out=np.empty(image.shape, np.float32))
    return Frame(device.upload(image), voxel_size, shift, floor - shift, noise)


def spread_rows(shape: tuple[int, ...], voxels: int) -> Ints:
    """Flat indices of rows that hold about this many voxels, spread evenly over z and y."""
    total, wanted = shape[0] * shape[1], max(voxels // shape[2], 16)
    if wanted >= total:
        return np.arange(total)
    # Steps of the golden ratio never fall into step with the number of rows in a plane.
    return np.sort((np.arange(wanted) * 0.6180339887498949 % 1 * total).astype(np.int64))


def binned(device: Device, frame: Frame, shape: tuple[int, ...]) -> Array:
    """Average the frame, less its floor, over the cells of a coarser grid of equal extent."""
    xp, (depth, height, width) = device.xp, frame.pixels.shape
    rows = shape[0] * shape[1]
    # The outer columns only serve as neighbours in the test for hot pixels.
    partial = xp.empty((shape[0], shape[1], width - 2), np.float32)
    z_index, z_weight = map(device.upload, _overlaps(depth, shape[0]))
    y_index, y_weight = map(device.upload, _overlaps(height, shape[1]))
    levels = float32(frame.floor), float32(8 * frame.noise)
    device.run(
        _bin_rows, rows, frame.pixels, *levels, z_index, z_weight, y_index, y_weight, partial
    )
    index, weight = _overlaps(width, shape[2])
    index = np.clip(index - 1, 0, width - 3).astype(np.uint32)
    result = xp.empty(shape, np.float32)
    device.run(_bin_columns, rows, partial, device.upload(index.T), device.upload(weight.T), result)
    return result


@lru_cache(maxsize=64)
def _overlaps(length: int, cells: int) -> tuple[Ints, Floats]:
    """For each coarse cell, the pixels that it covers and its share of each."""
    edges = np.arange(cells + 1) * length
    first = edges[:-1] // cells
    index = first[:, None] + np.arange(((edges[1:] - 1) // cells - first).max() + 1)
    covered = np.minimum((index + 1) * cells, edges[1:, None])
    covered -= np.maximum(index * cells, edges[:-1, None])
    return np.minimum(index, length - 1), (np.maximum(covered, 0) / length).astype(np.float32)


@inlined
def _level(pixel: float, floor: float32) -> float32:
    value = float32(pixel) - floor
    return value if abs(value) < float32(1e30) else float32(0)


@row_kernel
def _bin_rows(
    start: int,
    stop: int,
    image: Array,
    floor: float32,
    spike: float32,
    z_index: Array,
    z_weight: Array,
    y_index: Array,
    y_weight: Array,
    out: Array,
) -> None:
    width = out.shape[2]
    for row in range(start + team(), stop, teams()):
        z = row // out.shape[1]
        y = row % out.shape[1]
        target = out[z, y]
        for x in range(lane(), width, lanes()):
            target[uint64(x)] = float32(0)
        for i in range(z_index.shape[1]):
            for j in range(y_index.shape[1]):
                weight = z_weight[z, i] * y_weight[y, j]
                if weight > 0:
                    source = image[z_index[z, i], y_index[y, j]]
                    for x in range(lane(), width, lanes()):
                        left = _level(source[uint64(x)], floor)
                        value = _level(source[uint64(x + 1)], floor)
                        right = _level(source[uint64(x + 2)], floor)
                        beside = left if left > right else right
                        hot = value > beside + float32(2) * abs(beside) + spike
                        target[uint64(x)] += weight * (beside if hot else value)


@row_kernel
def _bin_columns(
    start: int, stop: int, rows: Array, index: Array, weight: Array, out: Array
) -> None:
    width = out.shape[2]
    for row in range(start + team(), stop, teams()):
        source = rows[row // out.shape[1], row % out.shape[1]]
        target = out[row // out.shape[1], row % out.shape[1]]
        for x in range(lane(), width, lanes()):
            target[uint64(x)] = float32(0)
        for tap in range(len(index)):
            columns = index[tap]
            shares = weight[tap]
            for x in range(lane(), width, lanes()):
                target[uint64(x)] += shares[uint64(x)] * source[columns[uint64(x)]]
