"""What neighbouring nuclei agree on."""

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.kernel import compiled


@compiled
def consensus(neighbours: Ints, weights: Floats, vectors: Floats, width: float) -> Floats:
    """For each row of neighbours, a weighted mean of their vectors that ignores dissenters.

    It starts from the vector with most support within `width`. Where there is little weight,
    the result shrinks towards zero.
    """
    result = np.zeros((len(neighbours), 3))
    count = neighbours.shape[1]
    votes = np.zeros((3, count), np.float32)
    for row in range(len(neighbours)):
        for j in range(count):
            for axis in range(3):
                other = neighbours[row, j]
                votes[axis, j] = vectors[other, axis] / width if other >= 0 else 0.0
        most, z, y, x = 0.0, 0.0, 0.0, 0.0
        for i in range(min(count, 5)):
            support = 0.0
            for j in range(count):
                apart = (votes[0, j] - votes[0, i]) ** 2 + (votes[1, j] - votes[1, i]) ** 2
                support += weights[row, j] / (1 + apart + (votes[2, j] - votes[2, i]) ** 2)
            if support > most:
                most, z, y, x = support, votes[0, i], votes[1, i], votes[2, i]
        for _ in range(3):
            total, sum_z, sum_y, sum_x = 0.05, 0.0, 0.0, 0.0
            for j in range(count):
                apart = (votes[0, j] - z) ** 2 + (votes[1, j] - y) ** 2 + (votes[2, j] - x) ** 2
                weight = weights[row, j] / (1 + apart)
                total += weight
                sum_z += weight * votes[0, j]
                sum_y += weight * votes[1, j]
                sum_x += weight * votes[2, j]
            z, y, x = sum_z / total, sum_y / total, sum_x / total
        result[row, 0], result[row, 1], result[row, 2] = z * width, y * width, x * width
    return result
