"""How much each nucleus of a frame believes in each of a few names."""

from dataclasses import dataclass

import numpy as np

from livelineage.naming.atlas import NOBODY, Atlas
from livelineage.tracker.arrays import Floats, Ints

_ROUNDS = 25


@dataclass(frozen=True)
class Beliefs:
    """A sparse matrix of nuclei by cells, sorted by nucleus and cell."""

    rows: Ints
    cells: Ints
    weights: Floats

    @property
    def keys(self) -> Ints:
        """Each entry's nucleus and cell as one number."""
        return (self.rows << 32) + self.cells

    def best(self) -> tuple[Ints, Floats]:
        """Each nucleus's likeliest cell, and the belief in it."""
        starts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        top = np.maximum.reduceat(self.weights, starts)
        cells = np.zeros(len(starts), np.int64)
        chosen = self.weights == top[self.rows]
        cells[self.rows[chosen]] = self.cells[chosen]
        return cells, top

    def inherited(self, parents: Ints) -> "Beliefs":
        """The beliefs of each nucleus's parent; none where that is -1."""
        starts = np.searchsorted(self.rows, parents)
        sizes = np.searchsorted(self.rows, parents, "right") - starts
        rows = np.repeat(np.arange(len(parents)), sizes)
        source = np.arange(len(rows)) + (starts - np.cumsum(sizes) + sizes)[rows]
        return Beliefs(rows, self.cells[source], self.weights[source])

    @staticmethod
    def summed(*parts: "Beliefs") -> "Beliefs":
        """The sum of parts, which need not be sorted."""
        keys = np.concatenate([part.keys for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        keys, where = np.unique(keys[weights > 0], return_inverse=True)
        totals = np.asarray(np.bincount(where, weights[weights > 0]), float)
        return Beliefs(keys >> 32, keys & 0xFFFFFFFF, totals)


def exclusive(atlas: Atlas, rows: Ints, cells: Ints, weights: Floats) -> Floats:
    """Scale weights until each nucleus has one name, and no cell is there twice or with its mother.

    Unlike exact marginals, the result stays as it is when it is scaled again in the next frame.
    """
    used, cells = np.unique(np.append(cells, NOBODY), return_inverse=True)
    cells, size = cells[:-1], len(used)
    index = np.full(len(atlas.mothers) + 2, size)  # cells that nobody claims share a spare slot
    index[used[1:]] = np.arange(1, size)
    daughters = np.where(atlas.daughters[used] < 0, -2, atlas.daughters[used])
    mother, first, second = (
        np.append(index[kin], size) for kin in (atlas.mothers[used], daughters, daughters + 1)
    )
    scales = np.ones(size + 1)
    for _ in range(_ROUNDS):
        shares = weights * scales[cells]
        shares /= np.bincount(rows, shares)[rows]
        claims = np.bincount(cells, shares, size + 1)
        above = claims + claims[mother]
        below = claims + np.maximum(claims[first], claims[second])
        load = claims + above[mother] + np.maximum(below[first], below[second])
        load[NOBODY] = 1
        if load.max() < 1.02:
            break
        scales = np.minimum(scales / np.maximum(load, 1e-3) ** 1.5, 1)
    return np.asarray(shares)
