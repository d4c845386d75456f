"""Watershed by steepest ascent, and the merging of basins by persistence."""

from dataclasses import dataclass

import numpy as np
from numpy import float32, int32, uint64

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import (
    Array,
    compiled,
    inlined,
    kernel,
    lane,
    lanes,
    prefetch,
    row_kernel,
    team,
    teams,
    together,
)

# A voxel's mark is its basin's number. Until that is known, it is the way up, counted down from
# `_FIRST_WAY` in the order of the neighbours' addresses, with the voxel itself among them.
_BACKGROUND, _FIRST_WAY, _SUMMIT = -1, -2, -5
_SURE_STEPS = 3
_AHEAD = 32  # items whose voxels are on their way from memory


@dataclass(frozen=True)
class Basins:
    """The foreground, divided between its local maxima."""

    voxels: Array
    """Flat indices on the device, basin after basin."""
    starts: Array
    """Where each basin begins in `voxels`, and where the last one ends."""
    peaks: Floats
    contacts: Ints
    """Pairs of touching basins, from the highest saddle down."""
    saddles: Floats


def watershed(device: Device, response: Array, level: float) -> Basins:
    """Send each voxel above `level` up to a maximum, by way of its six neighbours.

    Each list is counted row by row and then filled in. Where the host would have to wait for a
    count, the list gets all the room that it could need instead.
    """
    xp, heights, (nz, ny, nx) = device.xp, response.reshape(-1), response.shape
    rows, marks = nz * ny, xp.empty(len(heights), np.int32)
    counts = xp.zeros((3, rows + 1), np.int64)
    device.run(_ascend, rows, heights, nz, ny, nx, float32(level), marks, counts)
    firsts, numbers = xp.cumsum(counts[0]), xp.cumsum(counts[1])
    voxels = xp.empty(device.peek(firsts[-1], len(heights)), np.int64)
    peaks = xp.empty(device.peek(numbers[-1], (len(heights) + 1) // 2), np.float32)
    device.run(_list_voxels, rows, heights, nx, firsts, numbers, marks, voxels, peaks)

    ways = device.upload(np.array([0, -ny * nx, -nx, -1, 0, 1, nx, ny * nx]))
    keys, sides = xp.full(len(voxels), len(peaks), np.int32), xp.empty(len(voxels), np.int8)
    device.run(_climb, len(voxels), firsts[-1:], voxels, ways, marks, keys)
    device.run(_find_faces, rows, nz, ny, nx, firsts, voxels, marks, sides, counts[2])
    faces = xp.cumsum(counts[2])
    room = device.peek(faces[-1], 3 * len(heights))
    pairs, saddles = xp.empty((room, 2), np.int32), xp.empty(room, np.float32)
    lists = firsts, voxels, sides, faces
    device.run(_cross_faces, rows, ny, nx, heights, marks, *lists, pairs, saddles)
    # With each basin's voxels together, later kernels need no atomics.
    voxels, starts = device.group(voxels, keys, len(peaks))

    inside, basins, contacts = (int(device.download(ends[-1])) for ends in (firsts, numbers, faces))
    tables = map(device.download, (pairs[:contacts], saddles[:contacts]))
    tops = device.download(peaks[:basins])
    return Basins(voxels[:inside], starts[: basins + 1], tops, *_ranked(*tables))


def _ranked(pairs: Ints, saddles: Floats) -> tuple[Ints, Floats]:
    # The bits of positive numbers sort as the numbers do, and unique keys need no stable sort.
    ranks = saddles.view(np.int32).astype(np.int64)
    order = np.sort((-ranks << 32) + np.arange(len(ranks))) & 0xFFFFFFFF
    return pairs.take(order, axis=0), saddles.take(order)


@inlined
def root_of(parents: Ints, node: int) -> int:
    """The representative of a node's set, in a union-find forest."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def merge_by_persistence(
    peaks: Floats, contacts: Ints, saddles: Floats, tau: float, share: float
) -> Ints:
    """Give each basin the highest basin of its group.

    A group joins a higher one if its peak rises less than `tau`, or less than that `share` of
    its height, above their saddle.
    """
    parents = np.arange(len(peaks))
    for i in range(len(saddles)):
        high, low = root_of(parents, contacts[i, 0]), root_of(parents, contacts[i, 1])
        if peaks[high] < peaks[low]:
            high, low = low, high
        if peaks[low] - saddles[i] < max(tau, share * peaks[low]):
            parents[low] = high
    for basin in range(len(peaks)):
        parents[basin] = root_of(parents, basin)
    return parents


@inlined
def _uphill(
    heights: Array, voxel: int, x_low: int, x_high: int, low: int, high: int, down: int, up: int
) -> int32:
    """The way to the highest of a voxel and six others. Of equals the last wins: no path loops."""
    best = int32(_FIRST_WAY if down else _SUMMIT)
    top = heights[uint64(voxel + down)]
    for side in range(6):
        offset = low if side == 0 else (x_low if side == 1 else 0)
        offset = x_high if side == 3 else (high if side == 4 else (up if side == 5 else offset))
        height = heights[uint64(voxel + offset)]
        way = int32(_FIRST_WAY - 1 - side if offset else _SUMMIT)
        best = way if height >= top else best
        top = height if height >= top else top
    return best


@row_kernel
def _ascend(
    start: int,
    stop: int,
    heights: Array,
    nz: int,
    ny: int,
    nx: int,
    level: float32,
    uphill: Array,
    counts: Array,
) -> None:
    """Mark the way up, and count each row's foreground and summits."""
    for row in range(start + team(), stop, teams()):
        down = -ny * nx if row >= ny else 0
        up = ny * nx if row < (nz - 1) * ny else 0
        low = -nx if row % ny > 0 else 0
        high = nx if row % ny < ny - 1 else 0
        first = row * nx + 1
        for x in range(lane(), nx - 2, lanes()):
            best = _uphill(heights, first + x, -1, 1, low, high, down, up)
            uphill[uint64(first + x)] = (
                best if heights[uint64(first + x)] > level else int32(_BACKGROUND)
            )
        for side in range(lane(), 2, lanes()):
            voxel = row * nx + side * (nx - 1)
            best = _uphill(heights, voxel, -side, 1 - side, low, high, down, up)
            uphill[voxel] = best if heights[voxel] > level else int32(_BACKGROUND)
        together()
        if lane() == 0:
            inside, summits = int32(0), int32(0)
            for x in range(nx):
                inside = int32(inside + int32(uphill[uint64(row * nx + x)] != _BACKGROUND))
                summits = int32(summits + int32(uphill[uint64(row * nx + x)] == _SUMMIT))
            counts[0, row + 1], counts[1, row + 1] = inside, summits


@kernel
def _list_voxels(
    start: int,
    stop: int,
    heights: Array,
    nx: int,
    firsts: Array,
    numbers: Array,
    marks: Array,
    voxels: Array,
    peaks: Array,
) -> None:
    """List the foreground, and number the summits."""
    for row in range(start + team(), stop, teams()):
        i, end, voxel, basin = firsts[row], firsts[row + 1], row * nx, numbers[row]
        while i < end:
            voxels[uint64(i)] = voxel
            i += int(marks[uint64(voxel)] != _BACKGROUND)
            voxel += 1
        i, end = firsts[row], numbers[row + 1]
        while basin < end:
            voxel = voxels[uint64(i)]
            if marks[uint64(voxel)] == _SUMMIT:
                marks[uint64(voxel)], peaks[basin] = basin, heights[uint64(voxel)]
                basin += 1
            i += 1


@kernel
def _climb(
    start: int, stop: int, count: Array, voxels: Array, ways: Array, marks: Array, keys: Array
) -> None:
    """Whether another thread has marked a voxel on the way changes only the length of the climb."""
    for i in range(start + team(), min(stop, count[0]), teams()):
        voxel = voxels[i]
        prefetch(marks, voxels[min(i + _AHEAD, len(voxels) - 1)] + ways[len(ways) - 1])
        # Most climbs are this short, and steps that depend on no branch overlap the next voxel's.
        for _ in range(_SURE_STEPS):
            voxel += ways[uint64(max(_BACKGROUND - marks[uint64(voxel)], 0))]
        mark = marks[uint64(voxel)]
        while mark < 0:
            voxel += ways[uint64(_BACKGROUND - mark)]
            mark = marks[uint64(voxel)]
        marks[uint64(voxels[i])] = mark
        keys[i] = mark


@kernel
def _find_faces(
    start: int,
    stop: int,
    nz: int,
    ny: int,
    nx: int,
    firsts: Array,
    voxels: Array,
    labels: Array,
    sides: Array,
    counts: Array,
) -> None:
    """Set a bit for each of x, y and z along which the next voxel is another basin's."""
    for row in range(start + team(), stop, teams()):
        high = nx if row % ny < ny - 1 else 0
        up = ny * nx if row < (nz - 1) * ny else 0
        count = 0
        for i in range(firsts[row], firsts[row + 1]):
            voxel, bits = voxels[uint64(i)], 0
            right = int(voxel < (row + 1) * nx - 1)
            for axis in range(3):
                stride = right if axis == 0 else (high if axis == 1 else up)
                other = labels[uint64(voxel + stride)]
                between = int((other >= 0) & (other != labels[uint64(voxel)]))
                bits, count = bits + (between << axis), count + between
            sides[uint64(i)] = bits
        counts[row + 1] = count


@kernel
def _cross_faces(
    start: int,
    stop: int,
    ny: int,
    nx: int,
    heights: Array,
    labels: Array,
    firsts: Array,
    voxels: Array,
    sides: Array,
    faces: Array,
    pairs: Array,
    saddles: Array,
) -> None:
    """A row for each face at which two basins meet."""
    for row in range(start + team(), stop, teams()):
        i, face = firsts[row], faces[row]
        while face < faces[row + 1]:
            voxel, bits = voxels[uint64(i)], int(sides[uint64(i)])
            while bits:
                beside = uint64(voxel + (1 if bits & 1 else (nx if bits & 2 else ny * nx)))
                prefetch(heights, voxel + ny * nx + nx)
                prefetch(labels, voxel + ny * nx + nx)
                pairs[face, 0], pairs[face, 1] = labels[uint64(voxel)], labels[beside]
                saddles[face] = min(heights[uint64(voxel)], heights[beside])
                face, bits = face + 1, bits & (bits - 1)
            i += 1
