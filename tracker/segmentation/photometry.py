"""The brightness of nuclei in other channels."""

from math import sqrt

import numpy as np

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.kernel import Array, kernel, team, teams
from livelineage.tracker.segmentation.moments import ball_variance
from livelineage.tracker.segmentation.resampling import Frame, binned
from livelineage.tracker.segmentation.view import View

# In semi-axes of the nucleus. Between the core and the shell, blur mixes the two.
_CORE, _SHELL, _OUTSIDE = 0.8, 1.5, 2.2


def brightness(view: View, channel: Frame, centres: Floats, covariances: Floats) -> Floats:
    """Mean level of each nucleus's core, less that of a shell with other nuclei left out."""
    device, step, response = view.image.device, view.image.step, view.image.response
    shapes = covariances / np.outer(step, step) / ball_variance(view.image.flat)
    shapes = shapes + 0.4 * np.eye(3)  # so that every core holds a voxel
    tables = map(device.upload, ((centres - view.origin) / step, shapes, np.linalg.inv(shapes)))
    sums = device.xp.zeros((len(centres), 2, 2))
    device.run(_sum, len(centres), binned(device, channel, response.shape), response, *tables, sums)
    totals, counts = device.download(sums).T
    means = totals / np.where(counts > 0, counts, np.nan)
    return np.asarray(means[0] - means[1])


@kernel
def _sum(
    start: int,
    stop: int,
    levels: Array,
    response: Array,
    centres: Array,
    shapes: Array,
    inverses: Array,
    sums: Array,
) -> None:
    nz, ny, nx = levels.shape
    for i in range(start + team(), stop, teams()):
        form = inverses[i]
        reach_z = _OUTSIDE * sqrt(shapes[i, 0, 0])
        reach_y = _OUTSIDE * sqrt(shapes[i, 1, 1])
        reach_x = _OUTSIDE * sqrt(shapes[i, 2, 2])
        for z in range(
            max(int(centres[i, 0] - reach_z), 0), min(int(centres[i, 0] + reach_z) + 1, nz)
        ):
            a = z - centres[i, 0]
            for y in range(
                max(int(centres[i, 1] - reach_y), 0), min(int(centres[i, 1] + reach_y) + 1, ny)
            ):
                b = y - centres[i, 1]
                plane = a * a * form[0, 0] + 2 * a * b * form[0, 1] + b * b * form[1, 1]
                slope = 2 * (a * form[0, 2] + b * form[1, 2])
                for x in range(
                    max(int(centres[i, 2] - reach_x), 0), min(int(centres[i, 2] + reach_x) + 1, nx)
                ):
                    c = x - centres[i, 2]
                    squared = plane + c * (slope + c * form[2, 2])
                    shell = squared > _SHELL**2 and squared < _OUTSIDE**2 and response[z, y, x] <= 0
                    if shell or squared < _CORE**2:
                        sums[i, int(shell), 0] += levels[z, y, x]
                        sums[i, int(shell), 1] += 1.0
