"""Nearest neighbours among nuclei.

Nuclei cannot pile up, so a uniform grid suits them: it is several times as fast as a k-d tree,
and a frame makes six searches.
"""

import numpy as np
from numpy import float32, int32, uint64

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.cpu import share
from livelineage.tracker.device.kernel import compiled, inlined

_THIN = 4  # cells are this much thinner along x, where a row of them is read in one go
_VECTOR = 32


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
    """Sort the points into cubes, of which the fuller ones hold about a third of `count`."""
    low, extent = np.empty(3), np.empty(3)
    for axis in range(3):
        low[axis] = points[:, axis].min()
        extent[axis] = points[:, axis].max() - low[axis]
    side, cells, shape = extent.max() + 1e-9, np.zeros(len(points), np.int64), np.ones(3, np.int64)
    while True:
        for axis in range(3):
            shape[axis] = int(extent[axis] * (1 / side)) + 1
        cubes, company = np.zeros(shape[0] * shape[1] * shape[2], np.int64), 0
        for i in range(len(points)):
            row = int((points[i, 0] - low[0]) * (1 / side)) * shape[1]
            row += int((points[i, 1] - low[1]) * (1 / side))
            cells[i] = row * shape[2] * _THIN + int((points[i, 2] - low[2]) * (1 / side) * _THIN)
            company += 2 * cubes[cells[i] // _THIN]
            cubes[cells[i] // _THIN] += 1
        crowding = company / len(points) / (0.3 * count + 0.5)
        if crowding <= 1.2 or len(cubes) > 8 * len(points) or side < 1e-6:
            break
        side /= max(crowding ** (1 / 3), 1.2)
    shape[2] *= _THIN
    firsts = np.zeros(len(cubes) * _THIN + 1, np.int64)
    for cell in cells:
        firsts[cell] += 1
    for i in range(1, len(firsts)):
        firsts[i] += firsts[i - 1]
    ordered, order = np.empty_like(points), np.empty_like(cells)
    for i in range(len(points) - 1, -1, -1):
        firsts[cells[i]] -= 1
        order[firsts[cells[i]]] = i
        for axis in range(3):
            ordered[firsts[cells[i]], axis] = points[i, axis]
    return ordered, order, firsts, low, shape, side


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
    """Collect the points in a ball that holds enough, and rank them by counting.

    Neither step branches on a distance, which the processor could not predict. The ball's first
    radius comes from earlier queries, and changes only the time taken.
    """
    nz, ny, nx = shape[0], shape[1], shape[2]
    count, usual = found.shape[1], side
    squares, held = np.empty(len(points) + _VECTOR, float32), np.empty(len(points) + 1, np.int64)
    for q in range(start, stop):
        z, y, x = queries[q, 0], queries[q, 1], queries[q, 2]
        w, v, u = (z - low[0]) / side, (y - low[1]) / side, (x - low[2]) / side * _THIN
        radius = min(usual, reach)
        while True:
            inside, limit, r = 0, float32(radius * radius), radius / side * (1 + 1e-6)
            left = int(min(max(u - _THIN * r, 0), nx))
            right = int(min(max(u + _THIN * r + 1, 0), nx))
            for k in range(int(min(max(w - r, 0), nz)), int(min(w + r + 1, nz))):
                for j in range(int(min(max(v - r, 0), ny)), int(min(v + r + 1, ny))):
                    row = (k * ny + j) * nx
                    for i in range(uint64(firsts[row + left]), uint64(firsts[row + right])):
                        squared = (points[i, 0] - z) ** 2 + (points[i, 1] - y) ** 2
                        square = float32(squared + (points[i, 2] - x) ** 2)
                        squares[uint64(inside)], held[uint64(inside)] = square, i
                        inside += int(square <= limit)
            if inside >= min(count, len(points)) or radius >= min(reach, 1e18):
                break
            radius = min(radius * (1.35 if 3 * inside > count else 2), reach)
        if inside > 4 * count + _VECTOR:
            inside = _shortlist(squares, held, inside, count, limit)
        padded = (inside + _VECTOR - 1) // _VECTOR * _VECTOR
        for i in range(inside, padded):
            squares[uint64(i)] = np.inf
        for i in range(inside):
            rank = _count_below(squares, padded, squares[uint64(i)])
            while rank < count and found[q, rank] >= 0:  # a tie
                rank += 1
            if rank < count:
                distances[q, rank] = np.sqrt(squares[uint64(i)])
                found[q, rank] = order[uint64(held[uint64(i)])]
        farthest = distances[q, min(count, len(points)) - 1]
        usual += 0.2 * (min(1.25 * farthest + 0.01 * side, 2 * usual, reach, 1e18) - usual)


@inlined
def _count_below(values: Floats, length: int, limit: float32) -> int:
    below = int32(0)
    for i in range(length):
        below = int32(below + int32(values[uint64(i)] < limit))
    return int(below)


@inlined
def _shortlist(squares: Floats, held: Ints, length: int, count: int, limit: float32) -> int:
    """Drop most of the points beyond the `count` nearest, and return how many are left."""
    low, high = float32(0), float32(2 * limit + 1e-30)
    for _ in range(24):
        middle = float32((low + high) / 2)
        low, high = (
            (middle, high) if _count_below(squares, length, middle) < count else (low, middle)
        )
    kept = 0
    for i in range(length):
        square = squares[i]
        squares[kept], held[kept] = square, held[i]
        kept += square < high
    return kept
