"""The hierarchy of regions that could each be one nucleus: halves, supervoxels and unions."""

import heapq
from dataclasses import dataclass

import numpy as np

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.device.cpu import group
from livelineage.tracker.device.kernel import compiled
from livelineage.tracker.segmentation.moments import SQUARES, WEIGHT, ball_variance
from livelineage.tracker.segmentation.supervoxels import Supervoxels
from livelineage.tracker.segmentation.watershed import root_of

_WIDEST = 2.1  # root-mean-square size of a union, over the typical nucleus's
_NEAR = 1.6  # radii within which parts may join without touching, as condensing chromosomes do


@dataclass(frozen=True)
class Hierarchy:
    """A forest of regions, in which children come before their parent."""

    sums: Floats
    peaks: Floats
    parents: Ints
    children: Ints
    """Two for each region, or -1."""
    saddles: Floats
    """The height at which a region's children join."""
    pieces: Floats
    """Number of supervoxels in the region."""
    summits: Ints
    """The region's highest supervoxel."""


def build_hierarchy(
    supervoxels: Supervoxels, owners: Ints, neighbours: Ints, distances: Floats, flat: bool
) -> Hierarchy:
    """Join supervoxels in pairs: first where the valley is shallow and the union compact.

    Supervoxels that the mixture gave to one Gaussian (`owners`) join sooner. `neighbours` and
    `distances` list each supervoxel's nearest others.
    """
    own, slot = np.nonzero(distances < _NEAR)
    pairs = np.concatenate([supervoxels.contacts, np.stack([own, neighbours[own, slot]], 1)])
    heights = np.concatenate([supervoxels.saddles, np.zeros(len(own))])
    lows, highs = np.minimum(*pairs.T), np.maximum(*pairs.T)
    first = _first_of_each(group(lows, len(owners))[0], lows, highs, len(owners))
    split = np.flatnonzero(supervoxels.halves[:, :, WEIGHT].min(axis=1) > 0)
    halves, count = 2 * len(split), len(owners)

    def room(of_halves: Floats, of_supervoxels: Floats) -> Floats:
        rows = of_halves.reshape(halves, *of_supervoxels.shape[1:])
        return np.concatenate([rows, of_supervoxels, np.zeros_like(of_supervoxels)])

    sums = room(supervoxels.halves[split], supervoxels.sums)
    peaks = room(supervoxels.half_peaks[split], supervoxels.peaks)
    pieces = room(np.full(halves, 0.5), np.ones(count))
    saddles = room(supervoxels.half_peaks[split], supervoxels.peaks)
    summits = np.concatenate([np.repeat(split, 2), np.arange(count), np.zeros(count, np.int64)])
    children = np.full((len(sums), 2), -1)
    children[halves + split] = np.arange(halves).reshape(-1, 2)
    regions = (sums, peaks, children, saddles, pieces, summits)
    typical = (3 - flat) * ball_variance(flat)
    edges = (np.stack([lows[first], highs[first]], 1) + halves, heights[first])
    used = _agglomerate(*regions, halves + count, *edges, owners, typical, flat)

    parents = np.full(used, -1)
    joined = np.flatnonzero(children[:used, 0] >= 0)
    parents[children[joined]] = joined[:, None]
    return Hierarchy(
        sums[:used],
        peaks[:used],
        parents,
        children[:used],
        saddles[:used],
        pieces[:used],
        summits[:used],
    )


@compiled
def _first_of_each(order: Ints, lows: Ints, highs: Ints, count: int) -> Ints:
    """The rows at which pairs first occur, given the `order` that sorts `lows` stably."""
    partners, rows, found = np.full(count, -1), np.empty_like(order), 0
    for row in order:
        rows[found] = row
        found += partners[highs[row]] != lows[row]
        partners[highs[row]] = lows[row]
    return rows[:found]


@compiled
def _agglomerate(
    sums: Floats,
    peaks: Floats,
    children: Ints,
    saddles: Floats,
    pieces: Floats,
    summits: Ints,
    used: int,
    pairs: Ints,
    heights: Floats,
    owners: Ints,
    typical: float,
    flat: bool,
) -> int:
    """Append unions after the first `used` regions, and return the new number of regions."""
    sets = np.arange(len(peaks))
    queue = [(-np.inf, i) for i in range(len(pairs))]
    while queue:
        queued, i = heapq.heappop(queue)
        a, b = root_of(sets, pairs[i, 0]), root_of(sets, pairs[i, 1])
        if a == b:
            continue
        weight, variance = sums[a, WEIGHT] + sums[b, WEIGHT], 0.0
        for j in range(int(flat), 3):
            variance += (sums[a, SQUARES + 4 * j] + sums[b, SQUARES + 4 * j]) / weight
            variance -= ((sums[a, 1 + j] + sums[b, 1 + j]) / weight) ** 2
        size = np.sqrt(variance / typical)
        if size > _WIDEST:
            continue
        if peaks[a] < peaks[b]:
            a, b = b, a
        shared = owners[summits[a]] == owners[summits[b]] >= 0
        cost = size - heights[i] / peaks[b] - 0.25 * shared
        if cost > queued:  # either side has grown since this pair was queued
            heapq.heappush(queue, (cost, i))
            continue
        for j in range(sums.shape[1]):
            sums[used, j] = sums[a, j] + sums[b, j]
        children[used, 0], children[used, 1] = a, b
        peaks[used], summits[used], saddles[used] = peaks[a], summits[a], heights[i]
        pieces[used] = pieces[a] + pieces[b]
        sets[a] = sets[b] = used
        used += 1
    return used
