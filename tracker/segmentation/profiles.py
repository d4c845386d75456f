"""Each region's principal axes, and the image's profile along them."""

from math import sqrt

import numpy as np
from numpy import float32

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.cpu import group
from livelineage.tracker.device.kernel import Array, kernel, team, teams
from livelineage.tracker.ellipsoids import diagonalise, ranked_axis
from livelineage.tracker.segmentation.filtering import interpolate
from livelineage.tracker.segmentation.hierarchy import Hierarchy
from livelineage.tracker.segmentation.moments import WEIGHT, ball_variance, covariance_of
from livelineage.tracker.segmentation.view import View

_STATIONS = np.array([0.55, 1.1, 1.7])  # semi-axes from the centre


def profiles(device: Device, view: View, tree: Hierarchy) -> tuple[Floats, Floats, Floats]:
    """Return semi-axes (longest first), their directions, and profiles.

    A profile holds the smoothed image less its value at the centre, relative to the peak: for
    each axis and station, on the darker side and on the brighter.
    """
    xp, up, count, flat = device.xp, device.upload, len(tree.sums), view.image.flat
    lengths, directions = xp.empty((count, 3)), xp.empty((count, 3, 3))
    scratch, centres = xp.empty((count, 2, 3, 3)), xp.empty((count, 3))
    shapes = centres, lengths, directions
    device.run(_find_axes, count, up(tree.sums), ball_variance(flat), flat, scratch, *shapes)
    levels = xp.empty((count, 3 * len(_STATIONS), 2), np.float32)
    order = group(tree.summits, len(view.supervoxels.peaks))[0]  # one sweep through the volume
    tables = map(up, (order, tree.peaks, view.radii / view.image.step, _STATIONS))
    device.run(_sample, count, view.image.smooth, *shapes, *tables, levels)
    levels = device.download(levels).reshape(count, 18)
    return device.download(lengths), device.download(directions), levels / np.sqrt(1 + abs(levels))


def responses(device: Device, view: View, local: Floats) -> Floats:
    """The band-pass response at local positions."""
    values = device.xp.empty(len(local))
    voxels = device.upload(local * view.radii / view.image.step)
    device.run(_read, len(local), view.image.response, voxels, values)
    return device.download(values)


@kernel
def _read(start: int, stop: int, volume: Array, voxels: Array, values: Array) -> None:
    for i in range(start + team(), stop, teams()):
        values[i] = interpolate(volume, voxels[i, 0], voxels[i, 1], voxels[i, 2])


@kernel
def _find_axes(
    start: int,
    stop: int,
    sums: Array,
    variance: float,
    flat: bool,
    scratch: Array,
    centres: Array,
    lengths: Array,
    directions: Array,
) -> None:
    for item in range(start + team(), stop, teams()):
        shape = scratch[start + team(), 0]
        axes = scratch[start + team(), 1]
        covariance_of(sums[item], shape)
        diagonalise(shape, axes)
        for rank in range(3):
            centres[item, rank] = sums[item, 1 + rank] / sums[item, WEIGHT]
            axis = ranked_axis(shape, rank, flat)
            lengths[item, rank] = sqrt(max(shape[axis, axis], 1e-6) / variance)
            for j in range(3):
                directions[item, rank, j] = axes[axis, j]


@kernel
def _sample(
    start: int,
    stop: int,
    smooth: Array,
    centres: Array,
    lengths: Array,
    directions: Array,
    order: Array,
    peaks: Array,
    scale: Array,
    stations: Array,
    levels: Array,
) -> None:
    """No step branches or waits for another, so many reads of the volume are under way at once."""
    for i in range(start + team(), stop, teams()):
        item = order[i]
        z = centres[item, 0] * scale[0]
        y = centres[item, 1] * scale[1]
        x = centres[item, 2] * scale[2]
        centre = interpolate(smooth, z, y, x)
        gain = 1 / peaks[item]
        for rank in range(3):
            for station in range(len(stations)):
                reach = stations[station] * lengths[item, rank]
                dz = reach * directions[item, rank, 0] * scale[0]
                dy = reach * directions[item, rank, 1] * scale[1]
                dx = reach * directions[item, rank, 2] * scale[2]
                first = float32((interpolate(smooth, z - dz, y - dy, x - dx) - centre) * gain)
                second = float32((interpolate(smooth, z + dz, y + dy, x + dx) - centre) * gain)
                levels[item, rank * len(stations) + station, 0] = min(first, second)
                levels[item, rank * len(stations) + station, 1] = max(first, second)
