"""Watershed by steepest ascent, and the merging of basins by persistence."""

from dataclasses import dataclass

import numpy as np
from numpy import float32, int32, int64

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.base import Device
from livelineage.tracker.device.kernel import Array, compiled, kernel, team, teams

_CONTACTS = 12  # per basin; the highest are kept, and either side's record is enough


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
    keys = xp.flatnonzero(heights > float32(level))
    count, shape = len(keys), response.shape
    marks = xp.full(len(heights), -1, np.int32)
    device.run(_ascend, count, heights, *shape, keys, marks)
    device.run(_find_summits, count, marks, keys)
    # Sorting groups each basin's voxels, so later kernels need no atomics.
    keys.sort()
    summits, voxels = keys >> 32, keys & 0xFFFFFFFF
    boundary = xp.ones(count + 1, bool)
    boundary[1:-1] = summits[1:] != summits[:-1]
    starts = xp.flatnonzero(boundary)
    basins = len(starts) - 1
    device.run(_label, basins, voxels, starts, marks)
    others = xp.full((basins, _CONTACTS), -1, np.int32)
    passes = xp.zeros((basins, _CONTACTS), np.float32)
    device.run(_find_contacts, basins, heights, *shape, voxels, starts, marks, others, passes)

    others, passes = device.download(others), device.download(passes)
    own, slot = np.nonzero(others >= 0)
    order = np.argsort(-passes[own, slot], kind="stable")
    own, slot = own[order], slot[order]
    peaks = device.download(heights[summits[starts[:-1]]])
    return Basins(voxels, starts, peaks, np.stack([own, others[own, slot]], 1), passes[own, slot])


@compiled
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


@compiled
def _neighbour(voxel: int, side: int, z: int, y: int, x: int, nz: int, ny: int, nx: int) -> int:
    """The voxel on one of six sides; at the volume's edge, the voxel itself."""
    stride = ny * nx if side < 2 else (nx if side < 4 else 1)
    place = z if side < 2 else (y if side < 4 else x)
    length = nz if side < 2 else (ny if side < 4 else nx)
    if side % 2 == 0:
        return voxel - stride if place > 0 else voxel
    return voxel + stride if place < length - 1 else voxel


@kernel
def _ascend(
    start: int, stop: int, heights: Array, nz: int, ny: int, nx: int, voxels: Array, uphill: Array
) -> None:
    for i in range(start + team(), stop, teams()):
        voxel = voxels[i]
        line = int(voxel / nx)
        z = int(line / ny)
        best = voxel
        top = heights[voxel]
        for side in range(6):
            other = _neighbour(voxel, side, z, line - z * ny, voxel - line * nx, nz, ny, nx)
            height = heights[other]
            # On a plateau the later voxel counts as higher, so no path can loop.
            higher = (height > top) | ((height == top) & (other > best))
            best = other if higher else best
            top = height if higher else top
        uphill[voxel] = int32(best)


@kernel
def _find_summits(start: int, stop: int, uphill: Array, keys: Array) -> None:
    for i in range(start + team(), stop, teams()):
        summit = keys[i]
        while uphill[summit] != summit:
            summit = int64(uphill[summit])
        keys[i] += summit << 32


@kernel
def _label(start: int, stop: int, voxels: Array, starts: Array, labels: Array) -> None:
    for basin in range(start + team(), stop, teams()):
        for i in range(starts[basin], starts[basin + 1]):
            labels[voxels[i]] = int32(basin)


@kernel
def _find_contacts(
    start: int,
    stop: int,
    heights: Array,
    nz: int,
    ny: int,
    nx: int,
    voxels: Array,
    starts: Array,
    labels: Array,
    others: Array,
    saddles: Array,
) -> None:
    for basin in range(start + team(), stop, teams()):
        for i in range(starts[basin], starts[basin + 1]):
            voxel = voxels[i]
            line = int(voxel / nx)
            z = int(line / ny)
            for side in range(6):
                beside = _neighbour(voxel, side, z, line - z * ny, voxel - line * nx, nz, ny, nx)
                other = labels[beside]
                if (other >= 0) & (other != basin):
                    slot = 0
                    for k in range(others.shape[1]):
                        if others[basin, k] == other or others[basin, k] < 0:
                            slot = k
                            break
                        if saddles[basin, k] < saddles[basin, slot]:
                            slot = k
                    saddle = min(heights[voxel], heights[beside])
                    if saddle > saddles[basin, slot]:
                        others[basin, slot] = other
                        saddles[basin, slot] = saddle
