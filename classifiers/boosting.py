"""Boosted decision trees, evaluated from plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from livelineage.classifiers.compilation import jit

_BATCH = 256  # rows


@dataclass(frozen=True)
class BoostedTrees:
    """The nodes of all trees in one table. A node with no children (-1) is a leaf."""

    roots: NDArray[np.int64]
    features: NDArray[np.int64]
    thresholds: NDArray[np.float64]
    children: NDArray[np.int64]
    """Where to go if the feature is at most the threshold, and where otherwise."""
    votes: NDArray[np.float64]
    """A leaf's share of the log-odds."""

    def __call__(self, features: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """Return the log-odds of each row."""
        columns = np.ascontiguousarray(features.T, np.float32)
        return _vote(columns, self.roots, *self._layout, self.votes)

    @cached_property
    def _layout(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Each tree's depth, and compact nodes in which a leaf leads to itself."""
        leaves = self.children[:, 0] < 0
        children = np.where(leaves[:, None], np.arange(len(leaves))[:, None], self.children)
        depths, level = np.zeros(len(self.roots), np.int64), self.roots
        while len(level := self.children[level[~leaves[level]]].ravel()):
            depths[np.searchsorted(self.roots, level, "right") - 1] += 1
        # Rounded down, a threshold parts numbers of single precision as it did.
        limits = self.thresholds.astype(np.float32)
        limits = np.where(limits > self.thresholds, np.nextafter(limits, -np.inf), limits)
        columns = self.features.clip(0) * _BATCH
        return depths, columns.astype(np.uint32), limits, children.astype(np.uint32).ravel()


@jit()
def _vote(
    columns: NDArray[np.float32],
    roots: NDArray[np.int64],
    depths: NDArray[np.int64],
    starts: NDArray[np.uint32],
    limits: NDArray[np.float32],
    children: NDArray[np.uint32],
    votes: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Rows descend a tree side by side and without branches, so none waits for memory."""
    scores, nodes = np.zeros(columns.shape[1]), np.empty(_BATCH, np.uint32)
    values = np.zeros(len(columns) * _BATCH, np.float32)
    for first in range(0, len(scores), _BATCH):
        count = min(_BATCH, len(scores) - first)
        for feature in range(len(columns)):
            for row in range(count):
                values[uint64(feature * _BATCH + row)] = columns[feature, uint64(first + row)]
        for tree, root in enumerate(roots):
            for row in range(count):
                nodes[row] = root
            for _ in range(depths[tree]):
                for row in range(count):
                    node = nodes[uint64(row)]
                    above = values[starts[node] + uint64(row)] > limits[node]
                    nodes[uint64(row)] = children[uint64(2) * node + uint64(above)]
            for row in range(count):
                scores[uint64(first + row)] += votes[nodes[uint64(row)]]
    return scores
