"""Binning a frame to the resolution that its nuclei need, without hot or missing pixels."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats, Ints, quantile
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import (
    Array,
    inlined,
    lane,
    lanes,
    prefetch,
    row_kernel,
    team,
    teams,
    together,
)
from livelineage.tracker.segmentation.tiles import filtering_device, tiles

_SAMPLE = 1 << 14
_TILE = 1 << 24  # pixels that are on the device at a time, in whole planes
_VECTOR = 32  # rows are padded to a multiple of this, since a loop's remainder is slow
_AHEAD = 6  # rows
KERNEL_TYPES: tuple[np.dtype[Any], ...] = (
    np.dtype(np.uint8),
    np.dtype(np.uint16),
    np.dtype(np.float32),
)


@dataclass(frozen=True)
class Frame:
    """A volume on the host, with what is needed to clean it."""

    pixels: NDArray[Any]
    voxel_size: Floats
    shift: float
    """What is taken off the grey levels so that single precision holds them."""
    floor: float
    """A dark level, which also stands in for pixels that are not finite."""
    noise: float


def load(image: NDArray[Any], voxel_size: Floats) -> Frame:
    """Take a (z, y, x) volume's levels from a sample of rows."""
    rows = spread_rows(image.shape, _SAMPLE)
    sample = image[rows // image.shape[1], rows % image.shape[1]]
    sample = sample.astype(np.float32 if image.dtype in KERNEL_TYPES[:2] else np.float64)
    sample[~np.isfinite(sample)] = np.nan
    levels, steps = sample[~np.isnan(sample)], np.abs(np.diff(sample))
    floor = float(quantile(levels, 0.01)) if len(levels) else 0.0
    steps = steps[steps > 0]
    noise = float(quantile(steps, 0.5)) if len(steps) else 0.0
    shift = 0.0 if image.dtype in KERNEL_TYPES else floor
    return Frame(image, voxel_size, shift, floor - shift, noise)


@lru_cache(maxsize=16)
def spread_rows(shape: tuple[int, ...], voxels: int) -> Ints:
    """Flat indices of rows that hold about this many voxels, spread evenly over z and y."""
    total, wanted = shape[0] * shape[1], max(voxels // shape[2], 16)
    if wanted >= total:
        return np.arange(total)
    # Steps of the golden ratio never fall into step with the number of rows in a plane.
    return np.sort((np.arange(wanted) * 0.6180339887498949 % 1 * total).astype(np.int64))


def binned(device: Device, frame: Frame, shape: tuple[int, ...]) -> Array:
    """Average the frame, less its floor, over the cells of a coarser grid of equal extent.

    The result is on the device's holder for that size.
    """
    result = device.holder(prod(shape)).xp.empty(shape, np.float32)
    device = filtering_device(device, shape)
    xp, (depth, height, width) = device.xp, frame.pixels.shape
    z_index, z_weight = _overlaps(depth, shape[0])
    tables = list(map(device.upload, (*_overlaps(height, shape[1]), *_columns(width, shape[2]))))
    levels = float32(frame.floor), float32(8 * frame.noise)
    planes = min(max(_TILE * shape[0] // frame.pixels.size, 1), shape[0])
    scratch = xp.empty((planes * shape[1], width + _VECTOR + tables[-1].shape[1]), np.float32)
    for span, out in tiles(device, result, planes):
        index, weight = z_index[span], z_weight[span]
        tile = frame.pixels[index.min() : index.max() + 1]
        if tile.dtype not in KERNEL_TYPES:
            tile = np.subtract(tile, np.float64(frame.shift), out=np.empty(tile.shape, np.float32))
        pixels = device.upload(tile).reshape(-1)
        rows = map(device.upload, ((index - index.min()) * height, weight))
        device.run(
            _bin, len(index) * shape[1], pixels, width, *levels, *rows, *tables, scratch, out
        )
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


@lru_cache(maxsize=64)
def _columns(width: int, cells: int) -> tuple[NDArray[np.uint32], Floats]:
    """Each cell's first column, and its shares of the columns from there on, in fours.

    The outer columns only serve as neighbours in the test for hot pixels, and are not counted.
    """
    index, weight = _overlaps(width, cells)
    index = np.clip(index - 1, 0, width - 3)
    shares = np.zeros((cells, -(-index.shape[1] // 4) * 4), np.float32)
    np.add.at(shares, (np.arange(cells)[:, None], index - index[:, :1]), weight)
    return index[:, 0].astype(np.uint32), shares


@inlined
def _finite(pixel: float, floor: float32) -> float32:
    return float32(pixel) if abs(float32(pixel)) < float32(1e30) else floor


@row_kernel
def _bin(
    start: int,
    stop: int,
    image: Array,
    width: int,
    floor: float32,
    spike: float32,
    z_rows: Array,
    z_weight: Array,
    y_rows: Array,
    y_weight: Array,
    x_first: Array,
    x_weight: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Sum a cell's rows in the team's own row of `scratch`, and then its columns."""
    padded = (width - 3) // _VECTOR * _VECTOR + _VECTOR
    for row in range(start + team(), stop, teams()):
        z = row // out.shape[1]
        y = row % out.shape[1]
        sums = scratch[start + team()]
        for x in range(lane(), len(sums), lanes()):
            sums[uint64(x)] = float32(0)
        for i in range(z_rows.shape[1]):
            for j in range(y_rows.shape[1]):
                weight = z_weight[z, i] * y_weight[y, j]
                first = (z_rows[z, i] + y_rows[y, j]) * width
                count = min(padded, len(image) - first - 2) if weight > 0 else 0
                for x in range(0, count, _VECTOR):
                    prefetch(image, first + _AHEAD * width + x)
                for x in range(lane(), count, lanes()):
                    left = _finite(image[uint64(first + x)], floor)
                    value = _finite(image[uint64(first + x + 1)], floor) - floor
                    right = _finite(image[uint64(first + x + 2)], floor)
                    beside = (left if left > right else right) - floor
                    hot = value > beside + float32(2) * abs(beside) + spike
                    sums[uint64(x)] += weight * (beside if hot else value)
        together()
        target = out[z, y]
        for tap in range(0, x_weight.shape[1], 4):
            for x in range(lane(), len(target), lanes()):
                total = target[uint64(x)] if tap else float32(0)
                column = int(x_first[uint64(x)]) + tap
                for k in range(4):
                    total += x_weight[uint64(x), uint64(tap + k)] * sums[uint64(column + k)]
                target[uint64(x)] = total
        together()
