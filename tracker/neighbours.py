"""Nearest neighbours among nuclei.

Nuclei cannot pile up, so a uniform grid suits them. Queries that lie together are answered
together, one in each lane of a vector, with no branch on a distance.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64

from livelineage.classifiers.dense import spread
from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.cpu import share
from livelineage.tracker.device.kernel import compiled, inlined

_THIN = 4  # cells are this much thinner along x, where a row of them is read in one go
_LANES, _DEPTH = 8, 8  # queries, and ranks of each, that are held in registers
# A key is a squared distance whose last bits are the point's place, so one sort orders both.
_PLACE = (1 << 28) - 1
_FAR = 1e18

_Grid = tuple[Floats, Ints, Ints, Floats, Ints, float]
"""Points by cell, their rows, each cell's first, the low corner, the shape and a cube's side."""


def nearest(
    points: Floats, queries: Floats, count: int, reach: float = np.inf
) -> tuple[Floats, Ints]:
    """Distances and indices of each query's `count` nearest points, padded with inf and -1."""
    distances, found = np.full((len(queries), count), np.inf), np.full((len(queries), count), -1)
    if len(points) and len(queries):
        points, queries = (np.ascontiguousarray(a, np.float64) for a in (points, queries))
        grids = *_grid(points, 0.3 * count + 0.5), *_flocks(*_grid(queries, 0.75 * _LANES))
        share(_search, len(grids[-1]) - 1, *grids, min(float(reach), _FAR), distances, found)
    return distances, found


def nearest_others(points: Floats, count: int) -> tuple[Floats, Ints]:
    """The same among the points themselves, leaving each one out."""
    distances, found = nearest(points, points, count + 1)
    return distances[:, 1:].copy(), found[:, 1:].copy()


@compiled
def _grid(points: Floats, fill: float) -> _Grid:
    """Sort the points into cubes, of which the fuller ones hold about `fill`."""
    low, extent = np.empty(3), np.empty(3)
    for axis in range(3):
        least = most = points[0, axis]
        for i in range(len(points)):
            least, most = min(least, points[i, axis]), max(most, points[i, axis])
        low[axis], extent[axis] = least, most - least
    side = max(extent[0], extent[1], extent[2]) + 1e-9
    cells, shape = np.zeros(len(points), np.int64), np.ones(3, np.int64)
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
        crowding = company / len(points) / fill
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
def _flocks(
    queries: Floats, rows: Ints, firsts: Ints, low: Floats, shape: Ints, side: float
) -> tuple[Floats, Ints, Ints]:
    """Cut each row of a grid into short runs that fit the lanes, and add where each begins."""
    starts, count = np.empty(len(queries) + 1, np.int64), 0
    for row in range(0, len(firsts) - 1, shape[2]):
        for i in range(firsts[row], firsts[row + shape[2]]):
            lead = starts[count - 1] if i > firsts[row] else -_LANES
            if i - lead >= _LANES or queries[i, 2] - queries[lead, 2] > 3 * side:
                starts[count], count = i, count + 1
    starts[count] = len(queries)
    return queries, rows, starts[: count + 1]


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
    rows: Ints,
    flocks: Ints,
    reach: float,
    distances: Floats,
    found: Ints,
) -> None:
    """Offer a flock the points in a box around it, and a larger box to those who need more."""
    count = min(found.shape[1], len(points))
    lanes, waiting = np.zeros((3, _LANES)), np.empty(_LANES, np.int64)
    keys = np.full((1 + -(-count // _DEPTH) * _DEPTH, _LANES), -1.0)
    box = np.empty((3, 2), np.int64)
    places = keys.view(np.int64)
    for flock in range(start, stop):
        size, margin = flocks[flock + 1] - flocks[flock], min(side, reach)
        for lane in range(size):
            waiting[lane] = flocks[flock] + lane
        while size:
            for axis in range(3):
                least, most, scale = np.inf, -np.inf, (_THIN if axis == 2 else 1) / side
                for lane in range(size):
                    lanes[axis, lane] = place = queries[waiting[lane], axis]
                    least, most = min(least, place), max(most, place)
                box[axis, 0] = min(max((least - margin - low[axis]) * scale, 0), shape[axis])
                box[axis, 1] = min(max((most + margin - low[axis]) * scale + 1, 0), shape[axis])
            _rank(points, firsts, shape, box, lanes, keys)
            left, needed = 0, 0.0
            for lane in range(size):
                if keys[count, lane] > (0.9999 * margin) ** 2 and margin < reach:
                    waiting[left], left = waiting[lane], left + 1
                    needed = max(needed, keys[count, lane])
                    continue
                row = uint64(rows[waiting[lane]])
                for rank in range(count):
                    if keys[1 + rank, lane] <= reach * reach:
                        distances[row, rank] = np.sqrt(np.float32(keys[1 + rank, lane]))
                        found[row, rank] = order[uint64(places[1 + rank, lane] & _PLACE)]
            size, margin = left, min(1.001 * np.sqrt(needed), 2 * margin + side, reach)


@inlined
def _rank(
    points: Floats, firsts: Ints, shape: Ints, box: Ints, lanes: Floats, keys: Floats
) -> None:
    """Give each lane the lowest keys among the points in a box of cells, in order from row 1."""
    for rank in range(1, len(keys)):
        for lane in range(_LANES):
            keys[rank, lane] = np.inf
    for rank in range(1, len(keys), _DEPTH):
        for z in range(box[0, 0], box[0, 1]):
            for y in range(box[1, 0], box[1, 1]):
                row = (z * shape[1] + y) * shape[2]
                first, end = firsts[uint64(row + box[2, 0])], firsts[uint64(row + box[2, 1])]
                if first < end:
                    _offer(points, first, end, lanes, keys[rank - 1 :])


@intrinsic  # type: ignore[untyped-decorator]
def _offer(_: Any, points: Any, first: Any, end: Any, lanes: Any, keys: Any) -> Any:
    """Sort some points' keys into rows 1 to `_DEPTH` of `keys`, if they lie beyond row 0.

    It is spelled out in vector instructions, since numba keeps no array in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        points, lanes, keys = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 3, 4)
        )
        whole = arguments[1].type
        vector, bits = ir.VectorType(ir.DoubleType(), _LANES), ir.VectorType(whole, _LANES)

        def row(array: Any, index: int) -> Any:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [whole(index)])

        def either(test: str, one: Any, other: Any) -> Any:
            return builder.select(builder.fcmp_ordered(test, one, other), one, other)

        queries = [builder.load(row(lanes, axis), align=8) for axis in range(3)]
        floor, *best = (builder.load(row(keys, i), align=8) for i in range(1 + _DEPTH))
        slots = [cgutils.alloca_once_value(builder, each) for each in best]
        with cgutils.for_range_slice(builder, *arguments[1:3], whole(1)) as (place, _):
            square, point = vector(None), builder.gep(points.data, [builder.mul(place, whole(3))])
            for axis, query in enumerate(queries):
                along = builder.load(builder.gep(point, [whole(axis)]))
                apart = builder.fsub(query, spread(builder, along, _LANES))
                square = builder.fadd(
                    square, builder.fmul(apart, apart, flags=["contract"]), flags=["contract"]
                )
            rough = builder.and_(builder.bitcast(square, bits), bits(~_PLACE))
            key = builder.bitcast(builder.or_(rough, spread(builder, place, _LANES)), vector)
            key = carried = builder.select(
                builder.fcmp_ordered(">", key, floor), key, vector(np.inf)
            )
            for slot in slots:
                held = builder.load(slot)
                builder.store(either("<", held, carried), slot)
                carried = either(">", held, key)
        for i, slot in enumerate(slots, 1):
            builder.store(builder.load(slot), row(keys, i), align=8)

    return numba.void(points, numba.intp, numba.intp, lanes, keys), generate
