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
    """Send each voxel above `level` up to a maximum, by way of its six neighbours."""
    xp, heights = device.xp, response.reshape(-1)
    shape, marks = response.shape, xp.empty(len(heights), np.int32)
    device.run(_ascend, shape[0] * shape[1], heights, *shape, float32(level), marks)
    voxels = xp.flatnonzero(marks != _BACKGROUND)
    keys = marks[voxels]
    summits = voxels[xp.flatnonzero(keys == _SUMMIT)]
    basins = len(summits)
    marks[summits] = xp.arange(basins, dtype=np.int32)
    plane = shape[1] * shape[2]
    ways = np.array([0, -plane, -shape[2], -1, 0, 1, shape[2], plane])
    device.run(_climb, len(voxels), voxels, device.upload(ways), marks, keys)
    contacts, saddles = _contacts(device, response, voxels, marks)
    # With each basin's voxels together, later kernels need no atomics.
    order, starts = device.group(keys, basins)
    return Basins(voxels[order], starts, device.download(heights[summits]), contacts, saddles)


def _contacts(device: Device, response: Array, voxels: Array, labels: Array) -> tuple[Ints, Floats]:
    """A row for each face at which two basins meet, from the highest down."""
    xp, shape = device.xp, response.shape
    between = xp.empty(3 * len(voxels), np.bool_)
    device.run(_find_faces, len(voxels), shape[1], shape[2], voxels, labels, between)
    faces = xp.flatnonzero(between)
    pairs, saddles = xp.empty((len(faces), 2), np.int32), xp.empty(len(faces), np.float32)
    volumes = response.reshape(-1), labels
    device.run(_cross_faces, len(faces), *shape, *volumes, voxels, faces, pairs, saddles)
    pairs, saddles = device.download(pairs), device.download(saddles)
    # The bits of positive numbers sort as the numbers do, and unique keys need no stable sort.
    ranks = saddles.view(np.int32).astype(np.int64)
    order = np.sort((-ranks << 32) + np.arange(len(ranks)))[: np.count_nonzero(ranks)] & 0xFFFFFFFF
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
    start: int, stop: int, heights: Array, nz: int, ny: int, nx: int, level: float32, uphill: Array
) -> None:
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


@kernel
def _climb(start: int, stop: int, voxels: Array, ways: Array, marks: Array, keys: Array) -> None:
    """Whether another thread has marked a voxel on the way changes only the length of the climb."""
    for i in range(start + team(), stop, teams()):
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
    start: int, stop: int, ny: int, nx: int, voxels: Array, labels: Array, between: Array
) -> None:
    """Whether the next voxel along x, y and z is another basin's, heedless of the edges."""
    for i in range(start + team(), stop, teams()):
        voxel = voxels[uint64(i)]
        for axis in range(3):
            stride = 1 if axis == 0 else (nx if axis == 1 else ny * nx)
            other = labels[uint64(min(voxel + stride, len(labels) - 1))]
            between[uint64(3 * i + axis)] = (other >= 0) & (other != labels[uint64(voxel)])


@kernel
def _cross_faces(
    start: int,
    stop: int,
    nz: int,
    ny: int,
    nx: int,
    heights: Array,
    labels: Array,
    voxels: Array,
    faces: Array,
    pairs: Array,
    saddles: Array,
) -> None:
    """A face at the volume's edge gets a saddle of 0."""
    for i in range(start + team(), stop, teams()):
        later = voxels[faces[min(i + _AHEAD, len(faces) - 1)] // 3]
        for plane in range(2):
            prefetch(heights, later + plane * ny * nx)
            prefetch(labels, later + plane * ny * nx)
        voxel = voxels[faces[i] // 3]
        axis = faces[i] % 3
        stride = 1 if axis == 0 else (nx if axis == 1 else ny * nx)
        span = nx if axis == 0 else (ny * nx if axis == 1 else nz * ny * nx)
        beside = min(voxel + stride, len(labels) - 1)
        pairs[i, 0], pairs[i, 1] = labels[voxel], labels[beside]
        saddle = min(heights[voxel], heights[beside])
        saddles[i] = saddle if voxel % span + stride < span else float32(0)
