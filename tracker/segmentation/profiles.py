"""Each region's principal axes, and the image's profile along them."""

from math import sqrt

import numpy as np

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, kernel, team, teams
from livelineage.tracker.ellipsoids import diagonalise, ranked_axis
from livelineage.tracker.segmentation.filtering import interpolate
from livelineage.tracker.segmentation.moments import WEIGHT, ball_variance, covariance_of
from livelineage.tracker.segmentation.view import View

_STATIONS = np.array([0.55, 1.1, 1.7])  # semi-axes from the centre


def profiles(
    device: Device, view: View, sums: Floats, peaks: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return semi-axes (longest first), their directions, and profiles.

    A profile holds the smoothed image less its value at the centre, relative to the peak: for
    each axis and station, on the darker side and on the brighter.
    """
    xp, count = device.xp, len(sums)
    lengths, directions = xp.empty((count, 3)), xp.empty((count, 3, 3))
    levels, scratch = (
        xp.empty((count, 3, len(_STATIONS), 2), np.float32),
        xp.empty((count, 2, 3, 3)),
    )
    tables = map(device.upload, (sums, peaks, view.radii / view.image.step, _STATIONS))
    variance = ball_variance(view.image.flat)
    device.run(
        _sample, count, view.image.smooth, *tables, variance, scratch, lengths, directions, levels
    )
    return (
        device.download(lengths),
        device.download(directions),
        device.download(levels).reshape(count, 18),
    )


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
def _sample(
    start: int,
    stop: int,
    smooth: Array,
    sums: Array,
    peaks: Array,
    scale: Array,
    stations: Array,
    variance: float,
    scratch: Array,
    lengths: Array,
    directions: Array,
    levels: Array,
) -> None:
    for item in range(start + team(), stop, teams()):
        shape = scratch[item, 0]
        axes = scratch[item, 1]
        covariance_of(sums[item], shape)
        diagonalise(shape, axes)
        z = sums[item, 1] / sums[item, WEIGHT] * scale[0]
        y = sums[item, 2] / sums[item, WEIGHT] * scale[1]
        x = sums[item, 3] / sums[item, WEIGHT] * scale[2]
        centre = interpolate(smooth, z, y, x)
        for rank in range(3):
            axis = ranked_axis(shape, rank, smooth.shape[0] == 1)
            lengths[item, rank] = sqrt(max(shape[axis, axis], 1e-6) / variance)
            for j in range(3):
                directions[item, rank, j] = axes[axis, j]
            for station in range(len(stations)):
                for side in range(2):
                    reach = (2 * side - 1) * stations[station] * lengths[item, rank]
                    level = interpolate(
                        smooth,
                        z + reach * axes[axis, 0] * scale[0],
                        y + reach * axes[axis, 1] * scale[1],
                        x + reach * axes[axis, 2] * scale[2],
                    )
                    level = (level - centre) / peaks[item]
                    levels[item, rank, station, side] = level / sqrt(1 + abs(level))
                first = levels[item, rank, station, 0]
                levels[item, rank, station, 0] = min(first, levels[item, rank, station, 1])
                levels[item, rank, station, 1] = max(first, levels[item, rank, station, 1])
