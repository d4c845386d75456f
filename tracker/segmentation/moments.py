"""The sums that stand for a region's voxels. Regions are joined by adding their rows."""

import numpy as np

from livelineage.tracker.arrays import Floats
from livelineage.tracker.device.kernel import Array, inlined

WEIGHT = 0  # of the trimmed voxels; 1 to 3 are weighted z, y, x
SQUARES = 4  # to 12: their weighted products
VOLUME = 13  # in voxels, with those near the trimming level counting in part
RESPONSE = 14  # these three are weighted like VOLUME
LIGHT = 15
LIGHT_SQUARED = 16
RIM_VOXELS = 17  # the rim is the local background: what trimming leaves out
RIM_LIGHT = 18
COLUMNS = 19


@inlined
def covariance_of(sums: Array, out: Array) -> None:
    """Write one region's covariance."""
    weight = sums[WEIGHT]
    for i in range(3):
        for j in range(3):
            product = sums[SQUARES + 3 * i + j] / weight
            out[i, j] = product - sums[1 + i] * sums[1 + j] / (weight * weight)


def centres(sums: Floats) -> Floats:
    """Each region's centroid."""
    return sums[:, 1:4] / sums[:, :1]


def covariances(sums: Floats) -> Floats:
    """Each region's covariance."""
    centre = centres(sums)
    products = (sums[:, SQUARES:VOLUME] / sums[:, :1]).T.reshape(3, 3, -1)
    return np.asarray(products - centre.T * centre.T[:, None]).T


def ball_variance(flat: bool) -> float:
    """Variance along one axis of a uniform disc or ball of radius 1."""
    return 1 / 4 if flat else 1 / 5
