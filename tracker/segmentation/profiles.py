"""Each region's principal axes, and the image's profile along them."""

from dataclasses import replace
from math import sqrt

import numpy as np
from numpy import float32

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.cpu import group
from livelineage.tracker.device.kernel import Array, kernel, team, teams
from livelineage.tracker.ellipsoids import diagonalise, ranked_axis
from livelineage.tracker.segmentation.hierarchy import Hierarchy
from livelineage.tracker.segmentation.interpolation import interpolate
from livelineage.tracker.segmentation.moments import (
    COLUMNS,
    SQUARES,
    WEIGHT,
    ball_variance,
    covariance_of,
)
from livelineage.tracker.segmentation.view import Early, View

_STATIONS = np.array([0.55, 1.1, 1.7], np.float32)  # semi-axes from the centre
_COLUMNS = 30  # of a region: 3 semi-axes, their 3 directions, and 18 levels


def prepared(view: View) -> View:
    """The view with what its candidates need and the mixture hardly changes."""
    found = view.supervoxels
    sums = np.concatenate([found.halves, found.sums[:, None]], 1).reshape(-1, COLUMNS)
    peaks = np.column_stack([found.half_peaks, found.peaks]).ravel()
    rows = np.flatnonzero(sums[:, WEIGHT] > 0)
    known = np.empty((len(sums), _COLUMNS), np.float32)
    known[rows] = _measure(view, sums.take(rows, axis=0), peaks[rows])
    return replace(view, early=Early(sums[:, :SQUARES].copy(), known, view.neighbours))


def profiles(view: View, tree: Hierarchy) -> tuple[Floats, Floats, Floats]:
    """Return semi-axes (longest first), their directions, and profiles.

    A profile holds the smoothed image less its value at the centre, relative to the peak: for
    each axis and station, on the darker side and on the brighter.
    """
    rows = group(tree.summits, len(view.supervoxels.peaks))[0]  # one sweep through the volume
    result = np.empty((len(rows), _COLUMNS), np.float32)
    if view.early:
        slots = 3 * tree.summits + np.where(tree.pieces < 1, np.arange(len(rows)) % 2, 2)
        result = view.early.profiles.take(slots, axis=0)
        others = tree.sums.T[:SQUARES] != view.early.sums.take(slots, axis=0).T
        rows = rows[np.logical_or.reduce(list(others))[rows]]
    result[rows] = _measure(view, tree.sums.take(rows, axis=0), tree.peaks[rows])
    return result[:, :3], result[:, 3:12].reshape(-1, 3, 3).astype(np.float64), result[:, 12:]


def _measure(view: View, sums: Floats, peaks: Floats) -> Floats:
    device = view.image.device
    xp, up, count, flat = device.xp, device.upload, len(sums), view.image.flat
    regions, result = up(sums), xp.empty((count, _COLUMNS), np.float32)
    scratch = xp.empty((count, 2, 3, 3))
    device.run(_find_axes, count, regions, ball_variance(flat), flat, scratch, result)
    tables = map(up, (peaks, (view.radii / view.image.step).astype(np.float32), _STATIONS))
    smooth = view.image.smooth
    device.run(_sample, count, smooth.reshape(-1), *smooth.shape, regions, *tables, result)
    return device.download(result)


def responses(view: View, local: Floats) -> Floats:
    """The band-pass response at local positions."""
    device, response = view.image.device, view.image.response
    values = device.xp.empty(len(local))
    voxels = device.upload((local * view.radii / view.image.step).astype(np.float32))
    device.run(_read, len(local), response.reshape(-1), *response.shape, voxels, values)
    return device.download(values)


@kernel
def _read(
    start: int, stop: int, volume: Array, nz: int, ny: int, nx: int, voxels: Array, values: Array
) -> None:
    for i in range(start + team(), stop, teams()):
        values[i] = interpolate(volume, nz, ny, nx, voxels[i, 0], voxels[i, 1], voxels[i, 2])


@kernel
def _find_axes(
    start: int, stop: int, sums: Array, variance: float, flat: bool, scratch: Array, result: Array
) -> None:
    for item in range(start + team(), stop, teams()):
        shape = scratch[start + team(), 0]
        axes = scratch[start + team(), 1]
        covariance_of(sums[item], shape)
        diagonalise(shape, axes)
        for rank in range(3):
            axis = ranked_axis(shape, rank, flat)
            result[item, rank] = sqrt(max(shape[axis, axis], 1e-6) / variance)
            for j in range(3):
                result[item, 3 + 3 * rank + j] = axes[axis, j]


@kernel
def _sample(
    start: int,
    stop: int,
    smooth: Array,
    nz: int,
    ny: int,
    nx: int,
    sums: Array,
    peaks: Array,
    scale: Array,
    stations: Array,
    result: Array,
) -> None:
    """No step branches or waits for another, so many reads of the volume are under way at once."""
    for item in range(start + team(), stop, teams()):
        z = float32(sums[item, 1] / sums[item, WEIGHT]) * scale[0]
        y = float32(sums[item, 2] / sums[item, WEIGHT]) * scale[1]
        x = float32(sums[item, 3] / sums[item, WEIGHT]) * scale[2]
        centre, gain = interpolate(smooth, nz, ny, nx, z, y, x), float32(1 / peaks[item])
        for rank in range(3):
            dz = result[item, rank] * result[item, 3 + 3 * rank] * scale[0]
            dy = result[item, rank] * result[item, 4 + 3 * rank] * scale[1]
            dx = result[item, rank] * result[item, 5 + 3 * rank] * scale[2]
            for station in range(3):
                far = stations[station]
                first = interpolate(smooth, nz, ny, nx, z - far * dz, y - far * dy, x - far * dx)
                second = interpolate(smooth, nz, ny, nx, z + far * dz, y + far * dy, x + far * dx)
                result[item, 12 + 6 * rank + 2 * station] = min(first, second)
                result[item, 13 + 6 * rank + 2 * station] = max(first, second)
        for column in range(12, _COLUMNS):
            level = (result[item, column] - centre) * gain
            result[item, column] = level / sqrt(float32(1) + abs(level))
