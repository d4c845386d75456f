"""Nearest neighbours among nuclei.

Nuclei cannot pile up, so a uniform grid suits them: it takes little more than half a k-d tree's
time, and a frame makes six searches.
"""

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.cpu import share
from livelineage.tracker.device.kernel import compiled


def nearest(
    points: Floats, queries: Floats, count: int, reach: float = np.inf
) -> tuple[Floats, Ints]:
    """Distances and indices of each query's `count` nearest points, padded with inf and -1."""
    distances, found = np.full((len(queries), count), np.inf), np.full((len(queries), count), -1)
    if len(points):
        points, queries = (np.ascontiguousarray(a, np.float64) for a in (points, queries))
        share(_search, len(queries), *_grid(points, count), queries, float(reach), distances, found)
    return distances, found


def nearest_others(points: Floats, count: int) -> tuple[Floats, Ints]:
    """The same among the points themselves, leaving each one out."""
    distances, found = nearest(points, points, count + 1)
    return distances[:, 1:].copy(), found[:, 1:].copy()


@compiled
def _grid(points: Floats, count: int) -> tuple[Floats, Ints, Ints, Floats, Ints, float]:
    """Sort the points into cubic cells, of which the fuller ones hold about a third of `count`."""
    low, extent = np.empty(3), np.empty(3)
    for axis in range(3):
        low[axis] = points[:, axis].min()
        extent[axis] = points[:, axis].max() - low[axis]
    side, cells = extent.max() + 1e-9, np.zeros(len(points), np.int64)
    while True:
        shape = (extent / side).astype(np.int64) + 1
        firsts, company = np.zeros(shape.prod() + 1, np.int64), 0
        for i in range(len(points)):
            cells[i] = 0
            for axis in range(3):
                cells[i] = cells[i] * shape[axis] + int((points[i, axis] - low[axis]) / side)
            company += 2 * firsts[cells[i]]
            firsts[cells[i]] += 1
        crowding = company / len(points) / (0.3 * count + 0.5)
        if crowding <= 1 or shape.prod() > 8 * len(points) or side < 1e-6:
            break
        side /= max(crowding ** (1 / 3), 1.2)
    firsts, order = np.cumsum(firsts), np.empty(len(points), np.int64)
    for i in range(len(points) - 1, -1, -1):
        firsts[cells[i]] -= 1
        order[firsts[cells[i]]] = i
    return points[order], order, firsts, low, shape, side


@compiled
def _search(
    start: int,
    stop: int,
    points: Floats,
    order: Ints,
    firsts: Ints,
    low: Floats,
    shape: Ints,
    side: float,
    queries: Floats,
    reach: float,
    distances: Floats,
    found: Ints,
) -> None:
    """Look through growing boxes of cells, until one reaches beyond the last neighbour."""
    nz, ny, nx = shape
    last = found.shape[1] - 1
    for q in range(start, stop):
        z, y, x = queries[q, 0], queries[q, 1], queries[q, 2]
        w, v, u = (z - low[0]) / side, (y - low[1]) / side, (x - low[2]) / side
        radius, worst = 1.15, reach * reach
        while True:
            held = 0
            left, right = int(min(max(u - radius, 0), nx)), int(min(max(u + radius + 1, 0), nx))
            for k in range(int(max(w - radius, 0)), int(min(w + radius + 1, nz))):
                for j in range(int(max(v - radius, 0)), int(min(v + radius + 1, ny))):
                    row = (k * ny + j) * nx
                    for i in range(np.uint64(firsts[row + left]), np.uint64(firsts[row + right])):
                        squared = (points[i, 0] - z) ** 2 + (points[i, 1] - y) ** 2
                        squared += (points[i, 2] - x) ** 2
                        if squared <= worst:
                            slot = min(held, last)
                            while slot > 0 and distances[q, slot - 1] > squared:
                                distances[q, slot] = distances[q, slot - 1]
                                found[q, slot] = found[q, slot - 1]
                                slot -= 1
                            distances[q, slot], found[q, slot] = squared, order[i]
                            held += 1
                            worst = distances[q, last] if held > last else worst
            if worst <= (radius * side) ** 2 or held >= len(points) or radius > 1e18:
                break
            radius = min(2 * radius, np.sqrt(worst) / side * (1 + 1e-9))
        for slot in range(last + 1):
            distances[q, slot] = np.sqrt(distances[q, slot])
